"""What is compared, and where in the recipe each candidate's samplers go."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from balanceflow.compare.folds import fold_steps
from balanceflow.recipe import plan_steps
from balanceflow.recipe.plan import Plan, PlannedStep
from balanceflow.registry import Registry
from balanceflow.registry.parameters import declared

BASELINES = ("none", "threshold", "class_weight")
"""From the simplest."""

_DEFAULTS = {
    "random_under": ["random_under"],
    "random_over": ["random_over"],
    "smote": ["smote"],
    "smote_enn": ["smote", "enn"],
}


@dataclass(frozen=True)
class Candidate:
    name: str
    steps: tuple[PlannedStep, ...]
    """All that run in each fold."""

    @property
    def samplers(self) -> list[PlannedStep]:
        return [each for each in self.steps if each.step.is_sampler]

    @property
    def complexity(self) -> tuple[int, int, bool]:
        """Fewer samplers are simpler, then fewer that invent rows, then an unchanged recipe."""
        if self.name in BASELINES:
            return 0, BASELINES.index(self.name), False
        inventing = sum(x.step.kind == "over" and x.step.blends for x in self.samplers)
        return max(len(self.samplers), 1), inventing, self.name != "recipe"

    @property
    def written(self) -> list[Any]:
        """The samplers as a recipe has them."""
        return [_written(each) for each in self.samplers]


def candidates_of(plan: Plan, registry: Registry) -> list[Candidate]:
    steps = fold_steps(plan.steps)
    at = _samplers_position(steps)
    before, after = steps[:at], [each for each in steps[at:] if not each.step.is_sampler]
    found = [Candidate(name, (*before, *after)) for name in BASELINES]
    if (recipe := Candidate("recipe", tuple(steps))).samplers:
        found.append(recipe)
    if plan.compare.candidates is not None:
        given = plan.compare.candidates.items()
        return found + [Candidate(name, (*before, *own, *after)) for name, own in given]
    defaults = (
        Candidate(name, (*before, *plan_steps(own, registry), *after))
        for name, own in _DEFAULTS.items()
    )
    return found + [each for each in defaults if each.written != recipe.written]


def as_yaml(candidate: Candidate, plan: Plan) -> str:
    """Lines to paste among the recipe's steps, indented as they are."""
    first = _line_of(plan.steps[0])
    above = reversed(plan.text.split("\n")[:first])
    indent = next((match[1] for line in above if (match := re.match(r"( *)-( |$)", line))), "  ")
    return "".join(f"{indent}- {one_line(each)}\n" for each in candidate.written)


def one_line(step: Any) -> str:
    printable = json.dumps(step, ensure_ascii=False).isprintable()
    text = yaml.safe_dump(
        [step], default_flow_style=True, sort_keys=False, allow_unicode=printable, width=10**9
    ).strip()[1:-1]
    return text[1:-1] if isinstance(step, dict) else text


def where_to_paste(plan: Plan) -> str:
    steps = fold_steps(plan.steps)
    if samplers := samplers_named(plan):
        several = sum(each.step.is_sampler for each in steps) > 1
        return f"in place of {samplers}" + ", where the first stands" * several
    if (at := _samplers_position(steps)) < len(steps):
        return f"above {_named(steps[at])}"
    last = [each for each in plan.steps if each.step.kind != "sink"][-1]
    return f"below {_named(last)}"


def samplers_named(plan: Plan) -> str:
    return " and ".join(_named(each) for each in plan.steps if each.step.is_sampler)


def _samplers_position(steps: Sequence[PlannedStep]) -> int:
    """Where the first sampler stands; else before the steps that are only for models."""
    places = [n for n, each in enumerate(steps) if each.step.is_sampler]
    places += [n for n, each in enumerate(steps) if each.step.for_models]
    return places[0] if places else len(steps)


def _written(planned: PlannedStep) -> Any:
    usual = declared(planned.step)
    chosen = {
        key: value
        for key, value in planned.parameters.items()
        if usual[key].required or value != usual[key].default
    }
    return {planned.name: chosen} if chosen else planned.name


def _line_of(planned: PlannedStep) -> int:
    match = re.search(r":(\d+):\d+$", planned.place)
    return int(match[1]) if match else 0


def _named(planned: PlannedStep) -> str:
    line = _line_of(planned)
    return f"`{planned.name}` (line {line})" if line else f"`{planned.name}`"
