"""Keeps, from each step of a run, the little that the page needs."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from balanceflow.recipe.plan import Plan, PlannedStep
from balanceflow.report.plotted_rows import Change, Plane, change_between, incomplete_rows
from balanceflow.runner.execution import Stage, StepReport
from balanceflow.runner.state import State

MOST_SAMPLERS = 8


@dataclass
class Stretch:
    """Samplers with no change of columns between them, which can share one plane."""

    plane: Plane
    edits: int
    changes: list[Change] = field(default_factory=list)


class Observations:
    last: State

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.steps: list[tuple[PlannedStep, StepReport, int]] = []
        """With the number of training rows, which may have no class yet."""
        self.notes: list[str] = []
        self.stretches: list[Stretch] = []
        self.unsampled: State | None = None
        """What the first sampler found."""
        self.samplers = 0
        self.is_measured = False
        """Whether any sampler used the distance between rows."""
        self._incomplete: np.ndarray | None = None

    def __call__(self, stage: Stage) -> None:
        step = stage.planned.step
        self.steps.append((stage.planned, stage.report, len(stage.state.train.rows)))
        self.notes += stage.notes
        if step.is_fitted and self._incomplete is None:  # before any step has filled them in
            self._incomplete = incomplete_rows(self.last)
        if step.is_sampler:
            self.unsampled = self.unsampled or self.last
            self.samplers += 1
            self.is_measured |= bool(stage.state.real_rows and stage.state.real_rows.is_measured)
            if self.samplers <= MOST_SAMPLERS:
                self._observe(stage.planned.name, self.last, stage.state)
        self.last = stage.state

    def _observe(self, step: str, before: State, after: State) -> None:
        assert self._incomplete is not None
        if not self.stretches or self.stretches[-1].edits != len(before.edits):
            self.stretches.append(Stretch(Plane(before), len(before.edits)))
        stretch = self.stretches[-1]
        stretch.changes.append(change_between(step, before, after, stretch.plane, self._incomplete))
