"""Finds where one number never exceeds another, as an amount repaid and its loan.

A plain blend keeps to that by itself. One whose numbers are each moved to a real value may not.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from balanceflow.table.matrix import Rows
from balanceflow.table.profile import Profile
from balanceflow.table.storage import Cells

_MOST_ORDERINGS = 300
_PROBED_ROWS = 64
_ROUNDING = 1e-11


class Ordering(NamedTuple):
    """`lesser` is at most `slope * greater + shift`, which are 1 and 0 until a step scales them."""

    lesser: str
    greater: str
    slope: float
    shift: float

    def broken(self, lines: Mapping[str, np.ndarray]) -> np.ndarray:
        """A missing value breaks nothing."""
        return lines[self.lesser] > self.slope * lines[self.greater] + self.shift


@np.errstate(all="ignore")
def orderings_in(
    lines: np.ndarray, names: Sequence[str], units: np.ndarray, bar: float
) -> list[Ordering]:
    """Those that `bar` or more rows would break if the columns had nothing to do with each other.

    `units` has each column's slope and shift back to the values that it was loaded with.
    """
    slope, shift = units
    loaded = lines * slope[:, None] + shift[:, None]
    low, high = np.fmin.reduce(loaded, axis=1), np.fmax.reduce(loaded, axis=1)
    margins = np.where((slope == 1) & (shift == 0), 0, _ROUNDING * np.maximum(-low, high))
    probe = loaded[:, :: -(-loaded.shape[1] // _PROBED_ROWS)].copy()
    hopeful = np.array(
        [~(x > probe + margins[:, None]).any(axis=1) for x in probe - margins[:, None]]
    )
    hopeful &= (high[:, None] > low) & ~np.eye(len(names), dtype=bool)
    if not hopeful.any():
        return []
    # Copies of a row are no further evidence.
    keys = np.nansum(lines * np.sqrt(np.arange(len(lines)) + np.pi)[:, None], axis=0)
    bar, found = bar * len(keys) / len(np.unique(keys)), {}
    for a in np.flatnonzero(hopeful.any(axis=1)).tolist():
        others = np.flatnonzero(hopeful[a])
        limits = loaded[others] + (margins[others, None] + margins[a])
        by_chance = (np.random.default_rng(0).permutation(loaded[a]) > limits).sum(axis=1)
        holds = (by_chance > bar) & ~(loaded[a] > limits).any(axis=1)
        for b, evidence in zip(others[holds].tolist(), by_chance[holds], strict=True):
            room = shift[b] - shift[a] + margins[a] + margins[b]
            found[Ordering(names[a], names[b], slope[b] / slope[a], room / slope[a])] = evidence
    return sorted(found, key=lambda x: -found[x])[:_MOST_ORDERINGS]


def unbroken(
    orderings: list[Ordering], cells: Cells, profile: Profile, filled: Mapping[str, np.ndarray]
) -> list[Ordering]:
    """Those that hold in all the rows, but for cells that were `filled`."""
    stretches = cells.stretches(partial(_breaches, profile=profile, orderings=orderings))
    starts, kept = np.cumsum([0, *(size for size, _ in stretches)]), []
    for place, ordering in enumerate(orderings):
        rows = np.concatenate([x[place] + starts[at] for at, (_, x) in enumerate(stretches)])
        for name in filled.keys() & ordering[:2]:
            rows = np.setdiff1d(rows, filled[name])
        kept += [] if len(rows) else [ordering]
    return kept


def _breaches(
    rows: Rows, profile: Profile, orderings: list[Ordering]
) -> tuple[int, list[np.ndarray]]:
    names = list({name for ordering in orderings for name in ordering[:2]})
    lines = dict(zip(names, profile.read(rows, names), strict=True))
    return len(rows), [np.flatnonzero(ordering.broken(lines)) for ordering in orderings]
