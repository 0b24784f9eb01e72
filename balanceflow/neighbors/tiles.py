"""Searches without a tree, a few queries against all the candidates at a time.

It serves small searches, and sparse rows. The bounds are those of `projection`. Columns that many
rows store go through its dense product, and the others through a sparse one. What the bounds cannot
rule out is measured: for a query that shares no column with its neighbours, that can be every
candidate of the same length.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from balanceflow import progress
from balanceflow.neighbors.index import Index
from balanceflow.neighbors.points import Points, differing_codes, squared, squared_table
from balanceflow.neighbors.projection import Projection
from balanceflow.neighbors.top_k import Found, Hits, ceiling, least, nothing, ranked
from balanceflow.neighbors.workers import arithmetic, each, spans
from balanceflow.threads import jobs, limited_to

# The share of rows from which a column is quicker dense. It also bounds the memory that this takes.
COMMON = 1 / 12
TILE = 2**18
MOST_TERMS = 4 * TILE
# Pairs times columns from which threads pay. Picking from a tile costs as much as some columns.
THREADED_CELLS, PAIR_COLUMNS = 2**25, 20


class _Split(NamedTuple):
    """Rows in their common columns; and the rest, scaled, with each row's squared norm there."""

    dense: Points
    rest: Any = None
    norms: Any = 0


@arithmetic()
def best(index: Index, queries: Points, k: int, bound: np.ndarray, measured: bool) -> Found:
    """Each query's k best candidates. Places past its `bound` hold anything past it too.

    Unless `measured`, a distance is only a lower bound wherever the bounds settle the order.
    """
    candidates, sign = index.points.take(index.rows), index.sign
    ours, theirs, most_stored = _sides(queries, candidates)
    frame = Projection(theirs.dense, np.arange(len(candidates)), False, most_stored)
    left, our_norms = frame.queries(ours.dense, np.float64, sign, ours.norms)
    right, their_norms = frame.candidates(theirs.dense, np.float64, sign, theirs.norms)
    our_codes, their_codes = (frame.compared(x, np.arange(len(x))) for x in (queries, candidates))
    their_rest = theirs.rest.T.tocsr() * (-2 * sign) if queries.is_sparse else None
    usable = frame.fits(np.maximum(our_norms.max(), their_norms.max()), np.float64)
    slack = frame.slack(our_norms, np.float64)
    found, keys = nothing(len(queries), k)

    def close_pairs(piece: slice) -> Hits:
        """Those that may be among the best, with lower bounds."""
        tile = left[piece] @ right.T
        if queries.is_sparse:
            tile += _product(ours.rest[piece], their_rest)
        if our_codes.shape[1]:
            tile += differing_codes(our_codes[piece], their_codes) * (sign * queries.mismatch)
        radius = np.minimum(frame.upper(ceiling(tile, k), slack[piece], np.float64), bound[piece])
        cells = np.flatnonzero(tile <= radius[:, None]) if usable else np.arange(tile.size)
        owners, others = np.divmod(cells, len(candidates))
        return owners + piece.start, others, tile.take(cells)

    def search(piece: slice) -> None:
        (owners, others, values), count = close_pairs(piece), piece.stop - piece.start
        is_crowded = len(owners) > 3 * k * count
        if is_crowded and 4 * len(owners) > count * len(candidates) and not queries.is_sparse:
            others, values = least(sign * squared_table(queries.take(piece), candidates), k)
            found[piece], keys[piece] = index.rows[others], values
            advance(count)
            return
        unsure = np.arange(len(owners))
        if usable and not (measured or is_crowded):
            upper = frame.upper(values, slack.take(owners), np.float64)
            unsure = _overlapping(owners, values, upper)
        values[unsure] = sign * squared(queries, owners[unsure], candidates, others[unsure])
        order, places = ranked(owners, values, others)
        order, places = order[places < k], places[places < k]
        at = owners[order], places
        found[at], keys[at] = index.rows[others[order]], values[order]
        advance(count)

    is_long = len(queries) * len(candidates) * (frame.width + PAIR_COLUMNS) > THREADED_CELLS
    threads = jobs() if is_long else 1
    most = min(max(8, TILE // len(candidates)), -(-len(queries) // threads))
    with progress.task("Finding neighbours", len(queries)) as advance, limited_to(threads):
        each(search, spans(len(queries), most))
    return found, keys


def _overlapping(owners: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The pairs whose bounds reach into those of another pair of the same query."""
    order, places = ranked(owners, lower, np.arange(len(owners)))
    reaches_next = (upper[order[:-1]] >= lower[order[1:]]) & (places[1:] > 0)
    overlaps = np.zeros(len(order), bool)
    overlaps[1:] = reaches_next
    overlaps[:-1] |= reaches_next
    return np.asarray(order[overlaps])


def _product(ours: Any, theirs: Any) -> np.ndarray:
    """`ours @ theirs`, dense. Adding up the terms as they come is twice as fast as SciPy's way."""
    if np.diff(theirs.indptr).take(ours.indices).sum() > MOST_TERMS:
        return np.asarray((ours @ theirs).toarray())
    terms = theirs[ours.indices]
    terms.data *= ours.data.repeat(np.diff(terms.indptr))
    parts = terms.data, terms.indices, terms.indptr[ours.indptr]
    return np.asarray(type(terms)(parts, shape=(ours.shape[0], theirs.shape[1])).toarray())


def _sides(queries: Points, candidates: Points) -> tuple[_Split, _Split, int]:
    """Both split alike, and the most values that a pair stores."""
    if not queries.is_sparse:
        return _Split(queries), _Split(candidates), 0
    sides = [queries] if queries is candidates else [queries, candidates]
    width = queries.numbers.shape[1]
    shares = [np.bincount(side.numbers.indices, minlength=width) / len(side) for side in sides]
    splits = [_split(side, np.min(shares, axis=0) > COMMON) for side in sides]
    longest = max(int(np.diff(side.numbers.indptr).max()) for side in sides)
    return splits[0], splits[-1], 2 * longest


def _split(points: Points, is_common: np.ndarray) -> _Split:
    numbers, common, rare = points.numbers, np.flatnonzero(is_common), np.flatnonzero(~is_common)
    dense = Points(numbers[:, common].toarray(), points.scale[common], points.codes, points.unit)
    rest = numbers[:, rare]
    rest.data /= points.divisors[rare].take(rest.indices)
    return _Split(dense, rest, (rest * rest).sum(axis=1))
