"""A run between two steps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from balanceflow.api.table import Split
from balanceflow.recipe.plan import PlannedStep
from balanceflow.table.classes import Classes
from balanceflow.table.engine import Origin
from balanceflow.table.ledger import Ledger, Lines
from balanceflow.table.roles import Roles
from balanceflow.table.space import RealRows
from balanceflow.table.storage import Cells
from balanceflow.table.target import Target


@dataclass(frozen=True)
class Part:
    cells: Cells
    rows: np.ndarray
    """Each row's number in the ledger."""

    def take(self, positions: np.ndarray) -> Part:
        return Part(self.cells.take(positions), self.rows[positions])


@dataclass(frozen=True)
class FittedStep:
    """A columns or learned step, with what it worked out from the training rows."""

    step: PlannedStep
    learned: Any
    renamed: Mapping[str, str]


@dataclass(frozen=True)
class Balance:
    """What is settled when the first sampler starts."""

    minority: str
    counts_before: dict[str, int]
    oversampled: bool = False


@dataclass(frozen=True)
class State:
    train: Part
    classes: Classes
    """Of the training rows."""
    roles: Roles
    ledger: Ledger
    origin: Origin
    """What the source step read. Its rows are there only if a fitted file needs them."""
    target: Target
    test: Part | None = None
    split: Split | None = None
    edits: tuple[FittedStep, ...] = ()
    target_checked: bool = False
    balance: Balance | None = None
    real_rows: RealRows | None = None

    def provenance(self) -> pd.DataFrame:
        return self.lines().frame()

    def lines(self) -> Lines:
        return self.ledger.lines(self.train.rows, self.test.rows if self.test else None)

    def keeping(self, positions: np.ndarray, step: str) -> State:
        """Only these training rows, in this order; the ledger blames `step` for the others."""
        gone = np.ones(len(self.train.rows), bool)
        gone[positions] = False
        if not gone.any() and (positions[1:] > positions[:-1]).all():
            return self
        return replace(
            self,
            train=self.train.take(positions),
            classes=self.classes.take(positions),
            ledger=self.ledger.with_removed(step, self.train.rows[gone]),
        )

    def holding_out(self, train: np.ndarray, test: np.ndarray) -> State:
        """The training rows cut in two, by position. Any earlier test rows are forgotten."""
        return replace(
            self,
            train=self.train.take(train),
            test=self.train.take(test),
            classes=self.classes.take(train).ranked(),
        )
