"""What a run gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from balanceflow.io.urls import Url
from balanceflow.messages import Message
from balanceflow.recipe.plan import Plan
from balanceflow.runner.state import State


@dataclass(frozen=True)
class StepReport:
    step: str
    classes: dict[str, int]
    """Training rows after the step, by label."""
    seconds: float
    notes: list[Message]
    test_rows: int | None


@dataclass(repr=False)
class Result:
    plan: Plan
    state: State
    steps: list[StepReport]
    outputs: list[Path | Url] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """About the run as a whole; each step has its own."""

    @cached_property
    def train(self) -> pd.DataFrame:
        return self.state.train.cells.frame()

    @cached_property
    def test(self) -> pd.DataFrame | None:
        """`None` where the recipe has no split."""
        return self.state.test.cells.frame() if self.state.test else None

    @cached_property
    def provenance(self) -> pd.DataFrame:
        return self.state.provenance()

    @property
    def features(self) -> list[str]:
        return self.state.roles.features

    def __repr__(self) -> str:
        return f"Result(train={self.state.classes.counts()}, test_rows={self.steps[-1].test_rows})"
