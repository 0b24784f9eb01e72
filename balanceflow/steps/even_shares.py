"""Draws rows or whole groups so that every class gives the same share."""

from __future__ import annotations

from typing import Any

from balanceflow import lazy_numpy as np

_CLOSE_ENOUGH = 0.02
_GROUPS_TO_TRY = 1000
_FREE_GROUPS = 16
_SEARCH_CELLS = 2**20
_ROUNDS = 30


def draw_rows(
    y: np.ndarray, strata: np.ndarray | None, share: float, exactly: bool, rng: np.random.Generator
) -> np.ndarray:
    sizes = np.bincount(y)
    counts = np.minimum((share * sizes + 0.5).astype(int), np.maximum(sizes - 1, 0))
    wanted = int(share * len(y) + 0.5)
    if abs(wanted - counts.sum()) > (0 if exactly else max(1, _CLOSE_ENOUGH * wanted)):
        # The roundings have added up: undo those that were the closest calls.
        step = np.sign(wanted - counts.sum())
        can = rng.permutation(np.flatnonzero((counts + step >= 0) & (counts + step < sizes)))
        can = can[np.argsort(step * (counts - share * sizes)[can], kind="stable")]
        counts[can[: abs(wanted - counts.sum())]] += step
    held = np.zeros(len(y), bool)
    for code in np.flatnonzero(sizes):
        rows, count = np.flatnonzero(y == code), counts[code]
        if strata is None:
            held[rng.choice(rows, count, replace=False, shuffle=False)] = True
        elif count:
            rows = rng.permutation(rows)
            rows = rows[np.argsort(strata[rows], kind="stable")]
            held[rows[(np.arange(count) * len(rows) + rng.integers(len(rows))) // count]] = True
    return held


def draw_groups(
    y: np.ndarray,
    strata: np.ndarray | None,
    group: np.ndarray,
    share: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """A random draw stands unless a search finds one that is clearly more even."""
    from scipy.sparse import coo_array

    y, group = (np.unique(codes, return_inverse=True)[1] for codes in (y, group))
    drawn = _greedy(y, group, share, rng)
    classes, tallies = int(y.max()) + 1, [y]
    if strata is not None:
        tallies.append(classes + np.unique(strata * classes + y, return_inverse=True)[1])
    places = np.tile(group, len(tallies)), np.concatenate(tallies)
    # For each group, its rows in each class, and then in each stratum of a class.
    counts: Any = coo_array((np.ones(len(places[0])), places)).tocsr()
    totals, divisible = counts.sum(axis=0), (counts > 0).sum(axis=0)[:classes] > 1

    def errors(taken: np.ndarray) -> np.ndarray:
        """For each choice: how far off the worst class is, the strata, and the whole table."""
        rows, sizes = taken[..., :classes], totals[:classes]
        off = np.abs(rows / sizes - share)
        worst = off.max(-1) + (2 * (rows == sizes) + ((rows == 0) & divisible)).sum(-1)
        uneven = np.abs(taken - share * totals)[..., classes:].sum(-1) / len(y)
        whole = np.abs(rows.sum(-1) / len(y) - share)
        return np.stack([worst, 4 * uneven, whole, off.mean(-1)], -1)

    if errors(drawn @ counts).max() > _CLOSE_ENOUGH:
        best = _searched(drawn.copy(), counts, errors, rng)
        if (errors(drawn @ counts) - errors(best @ counts)).max() > 0.9 * _CLOSE_ENOUGH:
            drawn = best
    return np.asarray(drawn[group])


def _greedy(y: np.ndarray, group: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """From the rarest class up, hold out random groups until the class has given its share."""
    held = np.zeros(group.max() + 1, bool)
    decided = np.zeros_like(held)
    for code in reversed(range(y.max() + 1)):
        sizes = np.bincount(group[y == code], minlength=len(held))
        missing = share * sizes.sum() - sizes[held].sum()
        open_groups = rng.permutation(np.flatnonzero((sizes > 0) & ~decided))
        fit = int(np.searchsorted(np.cumsum(sizes[open_groups]), missing, side="right"))
        held[open_groups[:fit]] = True
        missing -= sizes[open_groups[:fit]].sum()
        for each in open_groups[fit : fit + _GROUPS_TO_TRY]:
            if sizes[each] < 2 * missing:
                held[each], missing = True, missing - sizes[each]
        having = np.flatnonzero(sizes)
        if len(open_groups) and len(having) > 1 and held[having].all() == held[having].any():
            # Few, large groups: still give the class a group on each side.
            smallest = open_groups[np.argmin(sizes[open_groups])]
            held[smallest] = not held[smallest]
        decided[open_groups] = True
    return held


def _searched(held: np.ndarray, counts: Any, errors: Any, rng: np.random.Generator) -> np.ndarray:
    """Frees a few groups at a time and tries every choice of them. With few groups, that is all."""
    most = int(np.clip(np.log2(_SEARCH_CELLS / counts.shape[1]), 2, _FREE_GROUPS))
    free_count = len(held) if len(held) <= most else max(2, most - 4)
    choices = np.arange(2**free_count)[:, None] >> np.arange(free_count) & 1
    rows = counts.sum(axis=1)
    for _ in range(1 if free_count == len(held) else _ROUNDS):
        # As many from each side, and the large ones more often, since they matter most.
        odds = rows / np.where(held, rows[held].sum(), rows[~held].sum())
        free = rng.choice(len(held), free_count, replace=False, p=odds / odds.sum())
        held[free] = False
        found = errors(held @ counts + choices @ counts[free].toarray())
        held[free] = choices[np.argmin(found @ [1, 1, 0.1, 0.1])]
    return held
