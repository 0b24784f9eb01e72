"""Forks a run into cross-validation folds, each of which learns and samples on its own."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from balanceflow.errors import DataError
from balanceflow.io.options import row_number
from balanceflow.recipe.plan import Plan, PlannedStep
from balanceflow.runner.context import Context, random_stream
from balanceflow.runner.fold_assignment import Cut, Layout
from balanceflow.runner.shaping import with_target_checked
from balanceflow.runner.state import State
from balanceflow.runner.steps import advance
from balanceflow.steps.values import ordered_cells
from balanceflow.table.classes import Classes, describe_counts, read_classes
from balanceflow.table.columns import MISSING, level_codes
from balanceflow.table.engine import Engine
from balanceflow.table.hashing import comparable
from balanceflow.table.roles import Roles

Note = Callable[[str], None]


@dataclass(frozen=True)
class Folds:
    state: State
    """The training rows where the run forks. The recipe's test rows are gone."""
    classes: Classes
    """Each row's class as the later steps leave it."""
    roles: Roles
    """As the later steps leave them."""
    layout: Layout
    count: int
    assignments: tuple[np.ndarray, ...]
    """For each repeat, the fold that validates each row."""

    def __len__(self) -> int:
        return self.count * len(self.assignments)

    def cut(self, index: int) -> Cut:
        repeat, fold = divmod(index, self.count)
        return self.layout.cut(self.assignments[repeat], fold)

    def name(self, index: int) -> str:
        repeat, fold = divmod(index, self.count)
        return f"repeat {repeat + 1} " * (len(self.assignments) > 1) + f"fold {fold + 1}"

    def run(
        self, index: int, steps: Sequence[PlannedStep], plan: Plan, engine: Engine, note: Note
    ) -> State:
        """One fold after `steps`, which treat its validation rows as test rows."""
        state = self.state.holding_out(*self.cut(index))
        for planned in steps:
            context = Context(plan, planned, engine, fold=index)
            state = advance(state, context)
            for text in context.notes:
                note(f"{planned.name}: {text}")
        return state


def fork_position(steps: Sequence[PlannedStep]) -> int:
    """How many steps run once for all folds: up to `split`, or else all that learn nothing."""
    kinds = [planned.step.kind for planned in steps]
    if "split" in kinds:
        return kinds.index("split") + 1
    fitted = (n for n, x in enumerate(steps) if x.step.is_sampler or x.step.kind == "learned")
    return next(fitted, len(steps))


def fold_steps(steps: Sequence[PlannedStep]) -> list[PlannedStep]:
    return [each for each in steps[fork_position(steps) :] if each.step.kind != "sink"]


def cut_folds(
    state: State, steps: Sequence[PlannedStep], plan: Plan, engine: Engine, note: Note
) -> Folds:
    """Cut the training rows as the recipe's split cut the table. `steps` are yet to run."""
    classes, roles = _outcome(state, steps, plan, engine)
    state = replace(state, test=None, edits=(), name_row=row_number)
    if len(kept := np.flatnonzero(classes.codes != MISSING)) < len(classes.codes):
        note(f"{len(classes.codes) - len(kept):,} rows whose class is dropped are in no fold.")
        state = replace(state, train=state.train.take(kept), classes=state.classes.take(kept))
    classes = classes.take(kept).ranked()
    layout, count, repeats = _layout(state, classes), plan.compare.folds, plan.compare.repeats
    if layout.moment is not None and repeats > 1:
        note("Folds in time order can be cut only one way, so `repeats` has no effect.")
        repeats = 1
    assignments = []
    for repeat in range(repeats):
        assignments.append(layout.assign(count, random_stream(plan.seed, "folds", repeat)))
        if (code := layout.missing_class(assignments[-1], count)) is not None:
            raise _too_few(state, classes, layout, code, count)
    return Folds(state, classes, roles, layout, count, tuple(assignments))


def once_each(notes: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Of (source, note) pairs, the first of those whose notes differ only in their counts."""
    seen = set()
    for source, note in notes:
        if (gist := re.sub(r"(?<![\w'])\d[\d,.]*", "", note)) not in seen:
            seen.add(gist)
            yield source, note


def _outcome(
    state: State, steps: Sequence[PlannedStep], plan: Plan, engine: Engine
) -> tuple[Classes, Roles]:
    """Steps after the fork may relabel rows or drop classes: try them, and keep only that."""
    state = replace(state, test=state.train)
    for planned in steps:
        if not planned.step.is_sampler:
            state = advance(state, Context(plan, planned, engine))
    state = with_target_checked(state)
    assert state.test is not None
    target = state.roles.target
    classes = state.test.cells.summarise({target: read_classes})[target]
    return classes.ordered(list(state.classes.counts())), state.roles


def _layout(state: State, classes: Classes) -> Layout:
    cells, roles, split = state.train.cells, state.roles, state.split
    if split and split.time:
        type = roles.types[split.time]

        def moments(column: pd.Series) -> np.ndarray:
            return pd.factorize(ordered_cells(column, type), sort=True)[0]

        return Layout(classes.codes, moment=cells.summarise({split.time: moments})[split.time])
    if split and split.group:
        as_typed = split.group in roles.declared

        def groups(column: pd.Series) -> np.ndarray:
            return level_codes(comparable(column), as_typed) - MISSING

        return Layout(classes.codes, group=cells.summarise({split.group: groups})[split.group])
    return Layout(classes.codes)


def _too_few(state: State, classes: Classes, layout: Layout, code: int, folds: int) -> DataError:
    label, rows, units = classes.labels[code], classes.sizes()[code], int(layout.units()[code])
    has = f"Class {label!r} has {rows:,} training row{'s' * (int(rows) != 1)}"
    needed = folds
    if state.split and layout.moment is not None:
        needed += 1
        has += f" at {units:,} time{'s' * (units != 1)} of {state.split.time!r}"
        cause = f"{has}, and {folds} folds in time order need some in each of {needed} periods."
    elif state.split and layout.group is not None:
        has += f" in {units:,} group{'s' * (units != 1)} of {state.split.group!r}"
        cause = f"{has}, which cannot be spread over {folds} folds."
    else:
        cause = f"{has}, and {folds} folds need at least {folds}."
    fixes = []
    if (fewer := min(units - (needed - folds), folds - 1)) >= 2:
        fixes.append(f"Use fewer folds, as in `compare: {{folds: {fewer}}}`")
    if len(classes.labels) > 2:
        cause += f" The classes are {describe_counts(classes.counts())}."
        least = max(2 * needed, 2 * int(rows))
        fixes.append(f"Drop the tiny classes after loading, as in `- drop_rare_classes: {least}`")
    fixes = fixes or ["Gather more rows of that class: no score from so few can be trusted"]
    return DataError(
        cause, ", or ".join([fixes[0], *(x[0].lower() + x[1:] for x in fixes[1:])]) + "."
    )
