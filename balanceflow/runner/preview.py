"""Tries a plan against its data without sampling or writing: `check --data`."""

from __future__ import annotations

from dataclasses import dataclass

from balanceflow.io.write.staging import Staging
from balanceflow.recipe.plan import Plan
from balanceflow.runner.context import Context
from balanceflow.runner.exporting import guard_files
from balanceflow.runner.loading import first_state, load
from balanceflow.runner.quota import cleaned_labels, goal_counts, refuse_lone_rows
from balanceflow.runner.sampling import settled
from balanceflow.runner.shaping import table_of, with_target_checked
from balanceflow.runner.state import State
from balanceflow.runner.steps import advance


@dataclass(frozen=True)
class Forecast:
    step: str
    classes: dict[str, int]
    exact: bool
    """False from the first step whose counts only the sampled rows can tell."""
    notes: list[str]
    test_rows: int | None


def preview(plan: Plan) -> list[Forecast]:
    """Steps after a sampler run on the unsampled rows, which have the same columns."""
    with Staging() as staging:
        guard_files(plan, staging)
    forecasts: list[Forecast] = []
    sampled, exact = False, True
    for planned in plan.steps:
        context, kind = Context(plan, planned), planned.step.kind
        with context.blamed():
            if kind == "source":
                state = first_state(load(context), context)
                counts = state.classes.counts()
            elif planned.step.is_sampler:
                state = settled(state, context)
                counts = _planned_counts(state, counts, context)
                sampled, exact = True, exact and kind != "cleaning" and not planned.step.verbatim
            elif kind != "sink":
                before, state = state.classes.counts(), advance(state, context)
                if not sampled or state.classes.counts().keys() != counts.keys():
                    counts = state.classes.counts()
                exact = exact and (not sampled or state.classes.counts() == before)
        test_rows = len(state.test.rows) if state.test else None
        forecasts.append(Forecast(planned.name, counts, exact, context.notes, test_rows))
    _check_comparison(plan, with_target_checked(state))
    return forecasts


def _planned_counts(state: State, counts: dict[str, int], context: Context) -> dict[str, int]:
    assert state.balance is not None
    step, parameters = context.planned.step, context.planned.parameters
    if step.verbatim:
        context.note("It sets its own counts, so only a run can tell what it adds or removes.")
        return counts
    table_of(state, context).find_all(parameters["within"] or [])
    if step.kind == "cleaning":
        cleaned_labels(parameters, state.classes, state.balance)
        return counts
    goal = goal_counts(step.kind, parameters, counts, state.classes.find, context.note)
    if step.kind == "over":
        if step.blends:
            refuse_lone_rows({x: n for x, n in goal.items() if n > counts[x]}, counts)
        context.engine.require_room(state.train.cells, sum(goal.values()))
    return goal


def _check_comparison(plan: Plan, state: State) -> None:
    if plan.compare.positive is not None:
        state.classes.find(plan.compare.positive)
    for steps in (plan.compare.candidates or {}).values():
        for planned in steps:
            with Context(plan, planned).blamed():
                for key in ("counts", "classes"):
                    if not isinstance(labels := planned.parameters.get(key) or (), str):
                        for label in labels:
                            state.classes.find(label)
