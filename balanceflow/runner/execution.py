"""Runs a plan's steps in order. Outputs stay staged: committing them is the caller's decision."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from balanceflow import progress
from balanceflow.io.write.staging import Staging
from balanceflow.recipe.plan import Plan, PlannedStep
from balanceflow.runner.context import Context
from balanceflow.runner.exporting import Output, RunSink, guard_files
from balanceflow.runner.folds import fork_position
from balanceflow.runner.loading import first_state, load
from balanceflow.runner.result import Result, StepReport
from balanceflow.runner.shaping import with_target_checked
from balanceflow.runner.state import State
from balanceflow.runner.steps import advance
from balanceflow.table.cells import LocalCells
from balanceflow.table.engine import Engine, Origin


@dataclass(frozen=True)
class Stage:
    """A step that has just run."""

    planned: PlannedStep
    report: StepReport
    state: State
    origin: Origin
    """What the source step read, without its rows."""
    outputs: Sequence[Output]


Watcher = Callable[[Stage], None]


def execute(
    plan: Plan, staging: Staging, engine: Engine, watchers: Sequence[Watcher] = ()
) -> Result:
    guard_files(plan, staging)
    reports = []
    for stage in stages(plan, staging, engine):
        reports.append(stage.report)
        for watch in watchers:
            watch(stage)
        state = stage.state
    for part in filter(None, (state.train, state.test)):
        part.cells.keep()
    return Result(plan, with_target_checked(state), reports, staging.destinations)


def stages(plan: Plan, staging: Staging, engine: Engine) -> Iterator[Stage]:
    fork, forks_at = None, _fork_for_export(plan)
    for position, planned in enumerate(plan.steps, start=1):
        context, started = Context(plan, planned, engine), time.perf_counter()
        outputs: list[Output] = []
        with progress.task(planned.name), context.blamed():
            if planned.step.kind == "source":
                origin = load(context)
                for path in origin.inputs:
                    staging.protect(path, "an input")
                state = first_state(origin, context)
                # Only the description is kept, so that the loaded cells can be freed.
                origin = replace(origin, cells=LocalCells(origin.cells.empty.copy()))
            elif planned.step.kind == "sink":
                if planned is plan.steps[-1]:
                    state = with_target_checked(state)
                sink = RunSink(state, context, staging, origin, fork or state)
                context.call(sink)
                outputs = sink.outputs
            else:
                if planned.step.gathers:
                    engine.require_gathering(state.train.cells, len(state.roles.features))
                state = advance(state, context)
        if position == forks_at:
            fork = state
        report = StepReport(
            planned.name,
            state.classes.counts(),
            time.perf_counter() - started,
            context.notes,
            len(state.test.rows) if state.test else None,
        )
        yield Stage(planned, report, state, origin, outputs)


def _fork_for_export(plan: Plan) -> int | None:
    """The rows before sampling stay in memory only for a sink that will cut folds from them."""
    wanted = any(x.step.kind == "sink" and x.parameters.get("folds") for x in plan.steps)
    return fork_position(plan.steps) if wanted else None
