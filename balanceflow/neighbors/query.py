"""The k nearest or farthest of one set of points, for each of another."""

from __future__ import annotations

import numpy as np

from balanceflow.neighbors.batches import Effort, find
from balanceflow.neighbors.index import Indexes
from balanceflow.neighbors.points import Points, squared_table
from balanceflow.neighbors.top_k import Found, least, nothing, without

# Cells, counting every column of every pair, below which measuring them all is quickest.
PLAIN_CELLS = 2**18


class Candidates:
    """Points to be searched again and again, from any threads. The index is built on first use."""

    def __init__(self, points: Points) -> None:
        self.points = points
        self._indexes = Indexes(points, np.arange(len(points)))

    def nearest(
        self,
        queries: Points,
        k: int,
        skip: np.ndarray | None = None,
        bound: np.ndarray | None = None,
        effort: Effort = "exact",
    ) -> Found:
        """Positions and squared distances, nearest first, ties to the earlier.

        `skip` names for each query one candidate to leave out, or -1. `bound` is for each query the
        greatest squared distance wanted. Places that stay empty hold -1 and infinity.
        """
        return self._best(queries, k, skip, bound, 1, effort)

    def farthest(self, queries: Points, k: int, skip: np.ndarray | None = None) -> Found:
        """As `nearest`, farthest first. Places that stay empty hold -1 and minus infinity."""
        found, keys = self._best(queries, k, skip, None, -1, "exact")
        return found, -keys

    def _best(
        self,
        queries: Points,
        k: int,
        skip: np.ndarray | None,
        bound: np.ndarray | None,
        sign: int,
        effort: Effort,
    ) -> Found:
        points = self.points
        if not (k and len(queries) and len(points)):
            return nothing(len(queries), k)
        if skip is not None and (skip >= 0).any():
            return without(self._best(queries, k + 1, None, bound, sign, effort), skip)
        columns = points.numbers.shape[1] + points.codes.shape[1] + 1
        if len(queries) * len(points) * columns > PLAIN_CELLS:
            index = self._indexes.get(k, len(queries), sign)
            return find(index, queries, np.arange(len(queries)), k, bound=bound, effort=effort)
        found, keys = nothing(len(queries), k)
        table = sign * squared_table(queries, points)
        found[:, : len(points)], keys[:, : len(points)] = least(table, k)
        if bound is not None:
            beyond = keys > bound[:, None]
            found[beyond], keys[beyond] = -1, np.inf
        return found, keys
