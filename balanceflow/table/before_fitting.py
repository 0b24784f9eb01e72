"""What columns were like before fitted steps changed them, which their cells no longer show."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from balanceflow.table.columns import float_matrix
from balanceflow.table.number_statistics import Discrete, joined, measure
from balanceflow.table.roles import Roles
from balanceflow.table.storage import Cells

_PROBED_ROWS = 256


@dataclass(frozen=True)
class Past:
    discrete: frozenset[str] = frozenset()
    """Numbers that repeated or had few digits."""
    missing: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By column, the ledger's numbers of the rows that had no value."""
    loaded: pd.DataFrame | None = None
    """The numbers of a few rows, by their numbers in the ledger."""

    def renamed(self, names: Mapping[str, str]) -> Past:
        missing = {names.get(name, name): rows for name, rows in self.missing.items()}
        loaded = None if self.loaded is None else self.loaded.rename(columns=names)
        return Past(frozenset(names.get(name, name) for name in self.discrete), missing, loaded)

    def before(
        self, writes: Mapping[str, Sequence[str]], cells: Cells, rows: np.ndarray, roles: Roles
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
        marks = cells.summarise({name: _missing for name in read if name not in complete})
        for name, at in marks.items():
            if len(at):
                missing[name] = np.union1d(rows[at], missing.get(name, rows[:0]))
        loaded = self._probed(cells, rows, numbers)
        if self.loaded is not None:
            loaded = self.loaded.join(loaded.drop(columns=self.loaded.columns, errors="ignore"))
        return Past(
            discrete.union(new for new, old in source.items() if old in discrete),
            missing | {new: missing[old] for new, old in source.items() if old in missing},
            loaded,
        )

    def units(self, cells: Cells, rows: np.ndarray, names: list[str]) -> np.ndarray:
        """Each column's slope and shift from these cells back to the values as loaded."""
        if self.loaded is None:
            return np.array([np.ones(len(names)), np.zeros(len(names))])
        now = self._probed(cells, rows, names)
        then = self.loaded.reindex_like(now)
        # Medians pass over the cells that were clipped or filled.
        slope = (then.diff() / now.diff()).median()
        slope = slope.where(np.isfinite(slope) & (slope > 0), 1)
        return np.array([slope, (then - slope * now).median().fillna(0)])

    def _probed(self, cells: Cells, rows: np.ndarray, names: list[str]) -> pd.DataFrame:
        at = np.arange(0, len(rows), -(-len(rows) // _PROBED_ROWS) or 1)
        at = at if self.loaded is None else np.flatnonzero(np.isin(rows, self.loaded.index))
        values = cells.take(at).collect(partial(float_matrix, names=names))
        return pd.DataFrame(np.vstack(values), rows[at], names)


def _missing(column: pd.Series) -> np.ndarray:
    return np.flatnonzero(column.isna())
