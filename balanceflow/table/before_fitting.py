"""What columns were like before fitted steps changed them, which their cells no longer show."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from balanceflow.table.columns import float_matrix
from balanceflow.table.number_statistics import Discrete, joined, measure
from balanceflow.table.roles import Roles
from balanceflow.table.storage import Cells, in_blocks

AS_LOADED = (1.0, 0.0)
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Past:
    discrete: frozenset[str] = frozenset()
    """Numbers that repeated or had few digits."""
    missing: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By column, the ledger's numbers of the rows that had no value."""
    units: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """By scaled column, the slope and shift that lead back to its values as loaded."""

    def renamed(self, names: Mapping[str, str]) -> Past:
        dropped = {*names.values()} - names.keys()

        def anew(known: Mapping[str, Any]) -> dict[str, Any]:
            return {names.get(x, x): each for x, each in known.items() if x not in dropped}

        discrete = frozenset(anew(dict.fromkeys(self.discrete)))
        return Past(discrete, anew(self.missing), anew(self.units))

    def before(
        self,
        writes: Mapping[str, Sequence[str]],
        cells: Cells,
        edited: Cells,
        rows: np.ndarray,
        roles: Roles,
    ) -> Past:
        """With what these cells show, for the columns that a step `writes` from one other each."""
        source = {new: old[0] for new, old in writes.items() if len(old) == 1}
        read = [name for name in dict.fromkeys(source.values()) if name in roles.types]
        numbers = [name for name in read if roles.types[name] in ("number", "integer")]
        mode: Discrete = "never" if self.discrete.issuperset(numbers) else "if evident"
        found = joined(cells.summarise_numbers(numbers, partial(measure, discrete=mode)))
        discrete = self.discrete.union(compress(numbers, found.figures["count"]))
        complete = set(compress(numbers, ~found.figures["incomplete"]))
        missing = dict(self.missing)
        unsure = [name for name in read if name not in complete]
        marks = cells.positions(partial(_missing, names=unsure)) if unsure else []
        for name, at in zip(unsure, marks, strict=True):
            if len(at):
                missing[name] = np.union1d(rows[at], missing.get(name, rows[:0]))
        return Past(
            discrete.union(new for new, old in source.items() if old in discrete),
            missing | {new: missing[old] for new, old in source.items() if old in missing},
            self._units_after(edited, numbers, found.figures),
        )

    @np.errstate(all="ignore")
    def _units_after(
        self, edited: Cells, names: list[str], figures: np.ndarray
    ) -> dict[str, tuple[float, float]]:
        """Scaling leaves the mean at its place in the range, and clipping or filling does not."""
        dtypes = dict(zip(edited.columns, edited.dtypes_of(edited.columns), strict=True))
        is_number = np.array([x in dtypes and dtypes[x].kind in "iuf" for x in names], bool)
        names, figures, units = [*compress(names, is_number)], figures[is_number], {**self.units}
        if not names:
            return units
        lows, highs, sums, counts = np.stack(edited.stretches(partial(_totals, names=names)), 1)
        low, span = lows.min(axis=0), figures["high"] - figures["low"]
        slopes = span / (highs.max(axis=0) - low)
        shifts = figures["low"] - slopes * low
        drift = slopes * sums.sum(axis=0) / counts.sum(axis=0) + shifts - figures["mean"]
        for at in np.flatnonzero(np.abs(drift) < _ROUNDING * span).tolist():
            slope, shift = units.get(names[at], AS_LOADED)
            units[names[at]] = slope * slopes[at], slope * shifts[at] + shift
        return units


def _missing(frame: pd.DataFrame, names: list[str]) -> Iterator[np.ndarray]:
    return (frame[name].isna().to_numpy() for name in names)


@np.errstate(all="ignore")
def _totals(frame: pd.DataFrame, names: list[str]) -> np.ndarray:
    """The least, greatest, sum and count of each column's finite values."""
    blocks = []
    for some in in_blocks(names, len(frame)):
        known = np.isfinite(cells := float_matrix(frame, some))
        low = cells.min(axis=0, where=known, initial=np.inf)
        high = cells.max(axis=0, where=known, initial=-np.inf)
        blocks.append([low, high, cells.sum(axis=0, where=known), known.sum(axis=0)])
    return np.hstack(blocks)
