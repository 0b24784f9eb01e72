"""Compares the same rows again and again with a few candidates that keep changing.

An index lays out the candidates, and would pay for that each time. This lays out the rows, once.
"""

from __future__ import annotations

import numpy as np

from balanceflow.neighbors.points import Points, differing_codes, squared
from balanceflow.neighbors.projection import Projection
from balanceflow.neighbors.query import Candidates
from balanceflow.neighbors.top_k import Found, Pairs, nothing, ranked
from balanceflow.neighbors.workers import checkpoint, each, spans

# Past this many candidates an index repays its building.
MOST_CANDIDATES = 1024
# Cells of a tile that stay in cache.
TILE = 2**17
BATCH = 2**13


class Scan:
    """Candidates must share the points' scale and unit, and hold only codes that the points do."""

    def __init__(self, points: Points) -> None:
        self.points = points
        if points.is_sparse:
            return
        everyone = np.arange(len(points))
        self._frame = frame = Projection(points, everyone, with_axes=False)
        self._left = np.empty((len(points), frame.width), np.float32)
        self._codes = frame.compared(points, everyone)
        norms = np.empty(len(points))

        def fill(piece: slice) -> None:
            self._left[piece], norms[piece] = frame.queries(points.take(piece), np.float32, 1)

        each(fill, frame.blocks(len(points)), least=6)
        self._largest_norm = norms.max()
        self._slack = frame.slack(norms, np.float32)

    def nearest(
        self,
        rows: np.ndarray,
        candidates: Points,
        k: int,
        bound: np.ndarray,
        at_bound: np.ndarray | None = None,
    ) -> Found:
        """As `Candidates.nearest`, for these rows. Each may name a candidate `at_bound` exactly."""
        if len(candidates) > MOST_CANDIDATES or (right := self._operand(candidates)) is None:
            return Candidates(candidates).nearest(self.points.take(rows), k, bound=bound)
        found, keys = nothing(len(rows), k)
        crowded = np.zeros(len(rows), bool)

        def search(batch: slice) -> None:
            cells, count = [], 0
            some, radius = rows[batch], bound[batch]
            for piece in spans(len(some), TILE // len(candidates)):
                checkpoint()
                places, owners = self._hits(some[piece], candidates, right, radius[piece], k)
                cells.append((places, owners + piece.start))
                # Ties or rounding leave too much to measure. An index has ways round both.
                if (count := count + len(owners)) > piece.stop * (6 * k + 2):
                    crowded[batch] = True
                    return
            places, owners = map(np.concatenate, zip(*cells, strict=True))
            exact = radius.take(owners)
            new = slice(None) if at_bound is None else places != at_bound[batch].take(owners)
            exact[new] = squared(self.points, some.take(owners[new]), candidates, places[new])
            inside = np.flatnonzero(exact <= radius.take(owners))
            owners, places, exact = owners.take(inside), places.take(inside), exact.take(inside)
            # Most rows have one candidate left, and need no ranking.
            order, ranks = np.arange(len(owners)), np.zeros(len(owners), np.int64)
            if len(some := np.flatnonzero(np.bincount(owners).take(owners) > 1)):
                among, ranks[some] = ranked(owners[some], exact[some], places[some])
                order[some] = some[among]
                order, ranks = order[ranks < k], ranks[ranks < k]
            best = (owners[order] + batch.start) * k + ranks
            found.reshape(-1)[best], keys.reshape(-1)[best] = places[order], exact[order]

        each(search, spans(len(rows), BATCH), least=4)
        if len(left_over := np.flatnonzero(crowded)):
            queries, bound = self.points.take(rows[left_over]), bound[left_over]
            found[left_over], keys[left_over] = Candidates(candidates).nearest(
                queries, k, bound=bound
            )
        return found, keys

    @np.errstate(all="ignore")
    def within(self, rows: np.ndarray, candidates: Points, bound: np.ndarray) -> Pairs:
        """Every pair within its row's inclusive bound, by candidate. It is for one tile's worth."""
        if (right := self._operand(candidates)) is None:
            places, owners = np.divmod(np.arange(len(candidates) * len(rows)), len(rows))
        else:
            places, owners = self._hits(rows, candidates, right, bound, len(candidates))
        exact = squared(self.points, rows.take(owners), candidates, places)
        inside = np.flatnonzero(exact <= bound.take(owners))
        return owners.take(inside), places.take(inside), exact.take(inside)

    @np.errstate(all="ignore")
    def _operand(self, candidates: Points) -> np.ndarray | None:
        """None for sparse points, and where float32 would overflow."""
        if self.points.is_sparse:
            return None
        right, norms = self._frame.candidates(candidates, np.float32, 1)
        fits = self._frame.fits(np.maximum(self._largest_norm, norms.max()), np.float32)
        return right if fits else None

    def _hits(
        self, rows: np.ndarray, candidates: Points, right: np.ndarray, bound: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The places of the candidates and rows in each pair that may be among a row's k best."""
        # Rows run along the tile, since NumPy is slow to reduce many short lines.
        tile = right @ self._left.take(rows, 0).T
        if self._codes.shape[1]:
            theirs = self._frame.compared(candidates, np.arange(len(candidates)))
            differing = differing_codes(theirs, self._codes.take(rows, 0))
            tile += differing * np.float32(self.points.mismatch)
        if k < len(tile):
            # The best of each of k groups are k candidates, so the k-th best is no worse than all.
            groups = tile[: len(tile) // k * k].reshape(k, -1, len(rows))
            kth = groups.min(axis=1).max(axis=0)
            bound = np.minimum(bound, self._frame.upper(kth, self._slack[rows], np.float32))
        # Rounding a bound to the tile's precision cannot carry it past a value in the tile.
        cells = (tile <= bound.astype(np.float32)).reshape(-1).nonzero()[0]
        places = cells // len(rows)
        return places, cells - places * len(rows)
