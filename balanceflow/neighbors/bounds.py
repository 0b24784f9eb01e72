"""Lower bounds on the distances from one batch of queries to runs of an index's candidates."""

from __future__ import annotations

import numpy as np

from balanceflow.neighbors import kernel
from balanceflow.neighbors.index import Index
from balanceflow.neighbors.points import Points, differing_codes

# For each of some pairs: the query, the candidate, and a distance or a bound on it.
Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]


class Bounds:
    """Queries count from 0 in the batch, and candidates in the index's order."""

    def __init__(self, index: Index, points: Points, rows: np.ndarray, compiled: bool) -> None:
        self._frame = frame = index.frame
        self._norms = np.empty(len(rows))
        for dtype in dict.fromkeys([index.dtype, np.float64]):
            self._left: np.ndarray = np.empty((len(rows), frame.width), dtype)
            for piece in frame.blocks(len(rows)):
                block = points.take(rows[piece])
                self._left[piece], self._norms[piece] = frame.queries(block, dtype, index.sign)
            # False only for rows so far apart that even float64 would overflow.
            self.usable = frame.fits(np.maximum(self._norms.max(), index.largest_norm), dtype)
            if self.usable:
                break
        self.dtype = dtype
        self._right = index.operand(dtype)
        self._our_codes, self._their_codes = frame.compared(points, rows), index.compared
        self._mismatch = index.sign * points.mismatch
        self._slack = frame.slack(self._norms, dtype)
        self._loop = kernel.built(dtype) if compiled and self.usable else None
        self._output: list[np.ndarray] = []

    def upper(self, queries: np.ndarray, lower: np.ndarray) -> np.ndarray:
        """Upper bounds on the distances that have these lower bounds."""
        return self._frame.upper(lower, self._slack[queries], self.dtype)

    def room(self, queries: np.ndarray, radius: np.ndarray) -> np.ndarray:
        """A squared radius widened by far more than the rounding in the tree's axes."""
        margin = 64 * self._frame.error(np.float64) * np.sqrt(self._norms[queries])
        return (np.sqrt(np.maximum(radius, 0)) * (1 + 1e-9) + margin + 1e-150) ** 2

    def tile(self, queries: np.ndarray, start: int, stop: int) -> np.ndarray:
        tile = self._left.take(queries, 0) @ self._right[:, start:stop]
        if len(self._their_codes):
            theirs = self._their_codes[:, start:stop].T
            differing = differing_codes(self._our_codes.take(queries, 0), theirs)
            tile += differing * self.dtype(self._mismatch)
        return tile

    def hits(
        self, queries: np.ndarray, start: int, stop: int, radius: np.ndarray, most: int
    ) -> Pairs | None:
        """The cells of the tile within each query's radius, by the compiled loop.

        None without that loop, or if they far exceed `most`.
        `radius` covers the whole batch. Both it and `queries` must be contiguous.
        """
        if not self._loop:
            return None
        room = most + kernel.BLOCK
        if not self._output or len(self._output[0]) < room:
            self._output = [np.empty(room, dtype) for dtype in (np.int64, np.int64, self.dtype)]
            operands = [self._left, self._our_codes, self._right, self._their_codes]
            self._addresses = [array.ctypes.data for array in operands + self._output]
        addresses = (*self._addresses, radius.ctypes.data, queries.ctypes.data)
        widths = (len(self._right), len(self._their_codes), self._right.shape[1])
        count = self._loop(*addresses, *widths, len(queries), start, stop, room, self._mismatch)
        if count < 0:
            return None
        owners, columns, lower = (array[:count].copy() for array in self._output)
        return owners, columns, lower
