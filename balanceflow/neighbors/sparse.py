"""Searches sparse rows, a few queries against all the candidates at a time.

The bounds are those of `projection`. Columns that many rows store go through its dense product, and
the others through a sparse one. What the bounds cannot rule out is measured: for a query that
shares no column with its neighbours, that can be every candidate of the same length.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from balanceflow import progress
from balanceflow.neighbors.index import Index
from balanceflow.neighbors.points import Points, differing_codes, squared, stored_rows
from balanceflow.neighbors.projection import Projection
from balanceflow.neighbors.top_k import Found, ceiling, nothing, ranked
from balanceflow.neighbors.workers import each, spans

# The share of rows from which a column is quicker dense. It also bounds the memory that this takes.
COMMON = 1 / 12
TILE = 2**18


@np.errstate(all="ignore")
def best(index: Index, queries: Points, k: int, bound: np.ndarray) -> Found:
    """Each query's k best candidates. Places past its `bound` hold anything past it too."""
    sides = queries, candidates = queries, index.points.take(index.rows)
    sign, width = index.sign, queries.numbers.shape[1]
    shares = [np.bincount(side.numbers.indices, minlength=width) / len(side) for side in sides]
    is_common = np.minimum(*shares) > COMMON
    ours, our_rest, our_norms = _split(queries, is_common)
    theirs, their_rest, their_norms = _split(candidates, is_common)
    longest = sum(int(np.diff(side.numbers.indptr).max()) for side in sides)
    frame = Projection(theirs, np.arange(len(theirs)), False, longest)
    left, our_norms = frame.queries(ours, np.float64, sign, our_norms)
    right, their_norms = frame.candidates(theirs, np.float64, sign, their_norms)
    our_codes, their_codes = (frame.compared(side, np.arange(len(side))) for side in sides)
    right, their_rest = right.T.copy(), (their_rest.T * (-2 * sign)).tocsr()
    usable = frame.fits(np.maximum(our_norms.max(), their_norms.max()), np.float64)
    slack = frame.slack(our_norms, np.float64)
    found, keys = nothing(len(queries), k)

    def search(piece: slice) -> None:
        tile = left[piece] @ right
        tile += (our_rest[piece] @ their_rest).toarray()
        if our_codes.shape[1]:
            tile += differing_codes(our_codes[piece], their_codes) * (sign * queries.mismatch)
        radius = np.minimum(frame.upper(ceiling(tile, k), slack[piece], np.float64), bound[piece])
        cells = np.flatnonzero(tile <= radius[:, None]) if usable else np.arange(tile.size)
        owners, others = np.divmod(cells, len(theirs))
        exact = sign * squared(queries, piece.start + owners, candidates, others)
        order, places = ranked(owners, exact, others)
        order, places = order[places < k], places[places < k]
        at = piece.start + owners[order], places
        found[at], keys[at] = index.rows[others[order]], exact[order]
        advance(len(tile))

    with progress.task("Finding neighbours", len(queries)) as advance:
        each(search, spans(len(queries), max(8, TILE // len(theirs))))
    return found, keys


def _split(points: Points, is_common: np.ndarray) -> tuple[Points, Any, np.ndarray]:
    """The common columns made dense; the rest, scaled; and each row's squared norm in the rest."""
    common, rest = np.flatnonzero(is_common), points.numbers.copy()
    dense = Points(rest[:, common].toarray(), points.scale[common], points.codes, points.unit)
    rest.data[is_common.take(rest.indices)] = 0
    rest.eliminate_zeros()
    rest.data /= points.divisors.take(rest.indices)
    return dense, rest, np.bincount(stored_rows(rest), rest.data**2, len(points))
