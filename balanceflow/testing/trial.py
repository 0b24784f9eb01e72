"""Runs the sampler under test once, and judges what must hold of every run."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from balanceflow.estimators.resampling import Outcome, resample
from balanceflow.estimators.settings import Settings
from balanceflow.recipe import PlannedStep
from balanceflow.runner.contract import SPARED


class Fault(Exception):
    """Why a check fails."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Fault(otherwise)


@dataclass(frozen=True)
class Subject:
    planned: PlannedStep

    @property
    def kind(self) -> str:
        return self.planned.step.kind

    @property
    def verbatim(self) -> bool:
        return self.planned.step.verbatim

    def with_parameters(self, **parameters: Any) -> Subject:
        return Subject(replace(self.planned, parameters={**self.planned.parameters, **parameters}))

    def run(self, X: pd.DataFrame, y: pd.Series, jobs: int = 1) -> Outcome:
        outcome = resample(Settings((self.planned,), 0, "scaled", (), {}, jobs), X, y)
        real = outcome.rows < len(X)
        require(outcome.X.dtypes.equals(X.dtypes), "a column's type changed")
        require(
            same(outcome.X[real], X.iloc[outcome.rows[real]])
            and same(outcome.y, y.iloc[outcome.sources]),
            "a real row's cells or a label changed",
        )
        if not self.verbatim:
            self.require_counts(y, outcome)
        return outcome

    def require_counts(self, y: pd.Series, outcome: Outcome) -> None:
        """Worked out here afresh, so that the core's own arithmetic is checked too."""
        before, after = y.value_counts().to_dict(), outcome.y.value_counts().to_dict()
        given = {} if self.verbatim else self.planned.parameters
        if self.kind == "cleaning":
            require((outcome.rows < len(y)).all(), "a cleaner added rows")
            smallest = min(before, key=before.__getitem__)
            spared = given.get("classes") == "all" or after[smallest] == before[smallest]
            require(spared, "the minority lost rows")
            require(
                not any(note.fields.get("note", note).kind == SPARED for note in outcome.notes),
                "it chose rows of a spared class; remove rows only from the labels in "
                "`data.classes`",
            )
            return
        ratio, half = Fraction(str(given.get("ratio", 1))), Fraction(1, 2)
        if given.get("counts"):
            wanted = {label: given["counts"].get(str(label), n) for label, n in before.items()}
        elif self.kind == "over":
            least = math.floor(max(before.values()) * ratio + half)
            wanted = {label: max(n, least) for label, n in before.items()}
        else:
            most = math.floor(min(before.values()) / ratio + half)
            wanted = {label: min(n, most) for label, n in before.items()}
        require(after == wanted, f"the classes went from {before} to {after}, not to {wanted}")


def same(first: Any, second: Any) -> bool:
    """Whether two frames or series hold the same cells, whatever their indexes."""
    return bool(first.reset_index(drop=True).equals(second.reset_index(drop=True)))


def same_rows(first: Outcome, second: Outcome) -> bool:
    return same(first.X, second.X) and np.array_equal(first.sources, second.sources)
