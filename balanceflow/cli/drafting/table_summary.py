"""What a first look at a table shows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from balanceflow.errors import DataError
from balanceflow.recipe.plan import Plan
from balanceflow.runner.execution import stages
from balanceflow.runner.table_steps import with_target_checked
from balanceflow.table.columns import comparable
from balanceflow.table.hashing import row_hashes


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    type: str
    missing: int
    distinct: int
    role: str
    """`target`, `feature` or `carried`."""
    reason: str = ""
    declared: bool = False


@dataclass(frozen=True)
class Profile:
    rows: int
    repeated_rows: int
    columns: list[ColumnSummary]
    classes: dict[str, int]
    notes: list[str]

    @property
    def target(self) -> ColumnSummary:
        return next(column for column in self.columns if column.role == "target")


def profile_table(plan: Plan) -> Profile:
    state = next(stages(plan, [replace(plan.steps[0], place="")])).state
    labelled = state.keeping(np.flatnonzero(state.classes.codes >= 0), "drop_missing")
    with_target_checked(labelled)
    if max(state.classes.counts().values()) == 1:
        raise DataError(
            "Each class has one row, so there is nothing to split or balance.",
            "Give the table more rows, or name another target.",
        )
    roles, cells = state.roles, state.train.cells
    tallies = cells.summarise(dict.fromkeys(cells.columns, _tally))
    columns = [
        ColumnSummary(
            name,
            type,
            *tallies[name],
            "target" if name == roles.target else "carried" if name in roles.carried else "feature",
            roles.carried.get(name, ""),
            name in roles.declared,
        )
        for name, type in roles.types.items()
    ]
    repeated = len(cells) - len(pd.unique(np.concatenate(cells.collect(row_hashes))))
    return Profile(len(cells), repeated, columns, state.classes.counts(), list(state.origin.notes))


def _tally(column: pd.Series) -> tuple[int, int]:
    return int(column.isna().sum()), int(comparable(column).nunique())
