"""Keeps, from each step of a run, the little that the page needs."""

from __future__ import annotations

from dataclasses import dataclass, field

from balanceflow.recipe.plan import Plan
from balanceflow.report.likeness import Likeness, likenesses
from balanceflow.report.sample import Change, Plane, change_between
from balanceflow.runner.execution import Stage, StepReport
from balanceflow.runner.state import State
from balanceflow.table.roles import Roles

MOST_SAMPLERS = 8


@dataclass(frozen=True)
class Sampled:
    step: str
    change: Change
    likenesses: list[Likeness]


@dataclass
class Stretch:
    """Samplers with no change of columns between them, which can share one plane."""

    plane: Plane
    samplers: list[Sampled] = field(default_factory=list)


class Observations:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.steps: list[StepReport] = []
        self.notes: list[str] = []
        self.stretches: list[Stretch] = []
        self.roles: Roles | None = None
        """As the first sampler found them, or else as the run left them."""
        self._samplers = [n for n, x in enumerate(plan.steps) if x.step.is_sampler]
        self._before: State | None = None
        self._edits: int | None = None

    @property
    def samplers_left_out(self) -> int:
        return len(self._samplers[MOST_SAMPLERS:])

    def __call__(self, stage: Stage) -> None:
        self.steps.append(stage.report)
        self.notes += stage.notes
        if not self._samplers or len(self.steps) <= self._samplers[0]:
            self.roles = stage.state.roles
        if self._before is not None:
            self._observe(stage.planned.name, self._before, stage.state)
        # The next step holds these rows anyway, so keeping them until it ends costs nothing.
        self._before = stage.state if len(self.steps) in self._samplers[:MOST_SAMPLERS] else None

    def _observe(self, step: str, before: State, after: State) -> None:
        if self._edits != len(before.edits):
            self._edits = len(before.edits)
            self.stretches.append(Stretch(Plane(before)))
        change = change_between(before, after, self.stretches[-1].plane)
        self.stretches[-1].samplers.append(Sampled(step, change, likenesses(before, after)))
