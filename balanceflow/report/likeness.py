"""How like the real rows of their class a sampler's new rows are."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from balanceflow.runner.state import State
from balanceflow.table.columns import floats, texts
from balanceflow.table.hashing import row_hashes
from balanceflow.table.storage import Cells

MOST_CHARTS = 600
_MOST_ROWS = 2000
_MOST_CLASSES = 8
_MOST_CELLS_CHECKED = 30_000_000
_BINS = 20
_LEVELS = 5


@dataclass(frozen=True)
class Spread:
    """One feature's values among real and new rows, as shares."""

    name: str
    real: np.ndarray
    new: np.ndarray
    shift: float
    """The largest difference in share, between any level or up to any value."""
    levels: list[str] | None = None
    ends: tuple[str, str] = ("", "")
    gaps: tuple[float, float] = (0, 0)


@dataclass(frozen=True)
class Likeness:
    label: str
    real: int
    new: int
    copies: int
    """New rows with all the features of a real row of the class."""
    estimated: bool
    spreads: list[Spread]
    """The most shifted first."""
    features: int


def likenesses(before: State, after: State) -> list[Likeness]:
    """For each class that gained rows. Only those that gained most get their features' spreads."""
    labels, features = after.classes.labels, after.roles.features
    real_y = before.classes.ordered(labels).codes
    real_y = np.where(before.train.rows < before.ledger.loaded, real_y, -1)
    fresh = np.flatnonzero(after.train.rows >= before.ledger.total)
    gained = np.bincount(after.classes.codes[fresh], minlength=len(labels))
    real = np.flatnonzero((real_y >= 0) & (gained[real_y] > 0))
    if not len(real) or not features:
        return []
    checked = _some(fresh, _MOST_CELLS_CHECKED // len(features))
    names = [*features, after.roles.target]
    is_copy = np.isin(
        _hashes(after.train.cells, checked, names), _hashes(before.train.cells, real, names)
    )
    checked_y = after.classes.codes[checked]
    tried, copies = (np.bincount(checked_y, x, len(labels)) for x in (None, is_copy))
    found = []
    shown = [code for code in np.argsort(-gained, kind="stable") if gained[code]]
    for number, code in enumerate(shown):
        own, spreads = real[real_y[real] == code], []
        if number < _MOST_CLASSES and len(own):
            made = fresh[after.classes.codes[fresh] == code]
            spreads = _spreads(_frame(before, own), _frame(after, made), after)
        found.append(
            Likeness(
                labels[code],
                len(own),
                int(gained[code]),
                round(gained[code] * copies[code] / max(tried[code], 1)),
                len(checked) < len(fresh),
                spreads[: MOST_CHARTS // min(len(shown), _MOST_CLASSES)],
                len(features),
            )
        )
    return found


def _some(positions: np.ndarray, most: int) -> np.ndarray:
    if len(positions) <= most:
        return positions
    return np.sort(np.random.default_rng(0).choice(positions, most, replace=False))


def _frame(state: State, positions: np.ndarray) -> pd.DataFrame:
    return state.train.cells.take(_some(positions, _MOST_ROWS)).frame()


def _hashes(cells: Cells, positions: np.ndarray, names: list[str]) -> np.ndarray:
    return np.concatenate(cells.take(positions).collect(partial(_hashed, names=names)))


def _hashed(frame: pd.DataFrame, names: list[str]) -> np.ndarray:
    return row_hashes(frame[names])


def _spreads(real: pd.DataFrame, new: pd.DataFrame, state: State) -> list[Spread]:
    spreads = [
        (_of_levels if state.roles.types[name] == "category" else _of_numbers)(
            real[name], new[name]
        )
        for name in state.roles.features[: 2 * MOST_CHARTS]
    ]
    return sorted(spreads, key=lambda each: -each.shift)


def _of_levels(real: pd.Series, new: pd.Series) -> Spread:
    shares = pd.concat(
        [texts(each).fillna("(gap)").value_counts(normalize=True) for each in (real, new)], axis=1
    ).fillna(0)
    levels, both = list(shares.index), shares.to_numpy()
    shift = float(np.abs(both[:, 0] - both[:, 1]).max())
    if len(levels) > _LEVELS:
        levels = [*levels[: _LEVELS - 1], f"({len(levels) - _LEVELS + 1:,} others)"]
        both = np.vstack([both[: _LEVELS - 1], both[_LEVELS - 1 :].sum(axis=0)])
    return Spread(str(real.name), both[:, 0], both[:, 1], shift, levels)


def _of_numbers(real: pd.Series, new: pd.Series) -> Spread:
    whole = [np.clip(floats(each), -1e300, 1e300) for each in (real, new)]
    sides = [np.sort(values[~np.isnan(values)]) for values in whole]
    pooled = np.concatenate(sides)
    distinct = np.unique(pooled)
    if len(distinct) <= 2 or not all(map(len, sides)):
        return _of_levels(real, new)
    below = [np.searchsorted(values, distinct, side="right") / len(values) for values in sides]
    low, high = np.quantile(pooled, [0.005, 0.995], method="nearest")
    if low == high:
        low, high = distinct[0], distinct[-1]
    ends, bins, width = (f"{low:,.4g}", f"{high:,.4g}"), _BINS, (high - low) / _BINS
    if (distinct == np.rint(distinct)).all():
        # Whole bins, or some would hold one more whole number than their neighbours.
        width = np.ceil((high - low + 1) / _BINS)
        bins = int((high - low) // width) + 1
    if 1e3 <= max(abs(low), abs(high)) < 1e12:
        ends = (f"{low:,.0f}", f"{high:,.0f}")
    real_shares, new_shares = (
        np.bincount(np.clip((x - low) // width, 0, bins - 1).astype(int), minlength=bins) / len(x)
        for x in sides
    )
    return Spread(
        str(real.name),
        real_shares,
        new_shares,
        float(np.abs(below[0] - below[1]).max()),
        ends=ends,
        gaps=(1 - len(sides[0]) / len(real), 1 - len(sides[1]) / len(new)),
    )
