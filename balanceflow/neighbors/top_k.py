"""Picks the best k for each query out of tables and loose lists of pairs."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

Found = tuple[np.ndarray, np.ndarray]
# For each of some pairs: the query, the candidate, and a distance or a bound on it.
Hits = tuple[np.ndarray, np.ndarray, np.ndarray]


def nothing(queries: int, k: int) -> Found:
    return np.full((queries, k), -1), np.full((queries, k), np.inf)


def least(table: np.ndarray, k: int) -> Found:
    """The columns and values of each row's k least, in order, ties to the earlier column."""
    k = min(k, table.shape[1])
    if k > 32:
        columns = np.argsort(table, axis=1, kind="stable")[:, :k]
        return columns, np.take_along_axis(table, columns, 1)
    flat, starts = table.reshape(-1), np.arange(0, table.size, table.shape[1])
    cells, values = np.empty((k, len(table)), np.int64), np.empty((k, len(table)), table.dtype)
    for place in range(k):
        np.add(table.argmin(axis=1), starts, out=cells[place])
        values[place] = flat.take(cells[place])
        flat[cells[place]] = np.inf
    flat[cells] = values
    return (cells - starts).T, values.T


def ceiling(table: np.ndarray, k: int) -> np.ndarray:
    """For each row a value no less than its k-th least, and seldom much more."""
    most = max(128, 8 * k)  # NumPy sorts 128 values by a network, which ties do not slow
    if (width := table.shape[1]) > most:
        # The least values of k groups are k values of the row.
        groups = min(most, width // 2)
        table = table[:, : width - width % groups].reshape(len(table), -1, groups).min(axis=1)
    return np.sort(table)[:, k - 1] if k <= width else np.full(len(table), np.inf)


def contenders(
    tile: np.ndarray, k: int, radius: np.ndarray, upper: Callable[[np.ndarray], np.ndarray]
) -> tuple[Hits | None, np.ndarray]:
    """The cells that may be among a column's k least within its `radius`; and the radii, shrunk.

    The tile holds lower bounds, a query to a column, and `upper` makes one for each an upper bound.
    It is read once, for the least of each group of rows, and then only in the groups that matter.
    The cells are None if ties or rounding leave so many that measuring the whole tile is quicker.
    """
    (height, width), flat, few = tile.shape, tile.reshape(-1), 2 * k + 2
    size = width * min(height, max(128, 8 * k))  # NumPy sorts 128 values by a network
    whole = len(flat) // size * size
    lowest, rest = flat[:whole].reshape(-1, size).min(axis=0), flat[whole:]
    np.minimum(lowest[: len(rest)], rest, out=lowest[: len(rest)])
    lowest = lowest.reshape(-1, width)
    # Rounding a radius to the tile's precision cannot carry it past a value in the tile.
    is_near = lowest <= radius.astype(tile.dtype)
    if k <= height and is_near.sum(axis=0, dtype=np.int32).max() > few:
        # The least values of k groups are k values of the column.
        radius = np.fmin(radius, upper(np.sort(lowest.T)[:, k - 1]))
        is_near = lowest <= radius.astype(tile.dtype)
    groups = np.flatnonzero(is_near)
    if len(groups) > max(width * few, 2 * size // 3):
        return None, radius
    cells = groups + np.arange(0, len(flat), size)[:, None]
    is_hit = flat.take(cells, mode="clip") <= radius.astype(tile.dtype).take(groups % width)
    is_hit[-1] &= cells[-1] < len(flat)
    cells = cells.take(np.flatnonzero(is_hit))
    if len(cells) > width * (few + height // 32):
        return None, radius
    others, owners = np.divmod(cells, width)
    return (owners, others, flat.take(cells)), radius


def ranked(owners: np.ndarray, keys: np.ndarray, ties: np.ndarray) -> Found:
    """An order of pairs by owner, key and tie-breaker, and each one's place among its owner's."""
    # One sort of the owner packed with the key's leading bits is far faster than `np.lexsort`,
    # which is left with the pairs that those do not tell apart.
    sizes = np.bincount(owners)
    bits = (keys + 0.0).view(np.int64)
    ascending = bits ^ (bits >> 63 & 2**63 - 1)
    shift = len(sizes).bit_length() + 1
    packed = (owners << 64 - shift) + (ascending >> shift)
    order = np.argsort(packed)
    packed = packed.take(order)
    same = np.concatenate([[False], packed[1:] == packed[:-1], [False]])
    if len(tied := np.flatnonzero(same[1:] | same[:-1])):
        pairs = order[tied]
        order[tied] = pairs[np.lexsort((ties[pairs], keys[pairs], packed[tied]))]
    return order, np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def ceilings(owners: np.ndarray, keys: np.ndarray, k: int, count: int) -> np.ndarray:
    """For each of `count` owners, a key no less than its k-th least; infinity if it has too few."""
    kth = np.full(count, -np.inf)
    for _ in range(k):
        keys = np.where(keys <= kth.take(owners), np.inf, keys)
        kth.fill(np.inf)
        np.minimum.at(kth, owners, keys)
    return kth


def without(found: Found, skip: np.ndarray) -> Found:
    """Lists one shorter: less each query's `skip` if it is there, or else less the last."""
    positions, keys = found
    past = np.logical_or.accumulate(positions[:, :-1] == skip[:, None], axis=1)
    return (
        np.where(past, positions[:, 1:], positions[:, :-1]),
        np.where(past, keys[:, 1:], keys[:, :-1]),
    )
