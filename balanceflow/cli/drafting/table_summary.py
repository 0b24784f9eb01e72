"""What a first look at a table shows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from balanceflow.errors import DataError
from balanceflow.recipe.plan import Plan
from balanceflow.runner.context import Context
from balanceflow.runner.loading import first_state, load
from balanceflow.runner.shaping import with_target_checked
from balanceflow.table.hashing import comparable, row_hashes


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    gaps: int
    distinct: int
    role: str
    """`target`, `feature` or `carried`."""
    reason: str = ""
    declared: bool = False


@dataclass(frozen=True)
class Profile:
    rows: int
    repeated_rows: int
    columns: list[Column]
    classes: dict[str, int]
    notes: list[str]

    @property
    def target(self) -> Column:
        return next(column for column in self.columns if column.role == "target")


def profile_table(plan: Plan) -> Profile:
    context = Context(plan, replace(plan.steps[0], place=""))
    with context.blamed():
        origin = load(context)
        state = first_state(origin, context)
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
        Column(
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
    return Profile(len(cells), repeated, columns, state.classes.counts(), list(origin.notes))


def _tally(column: pd.Series) -> tuple[int, int]:
    return int(column.isna().sum()), int(comparable(column).nunique())
