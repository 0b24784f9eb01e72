"""Takes `X` and `y` through the run loop, and gives the rows back as they came."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from balanceflow import threads
from balanceflow.errors import BalanceflowError
from balanceflow.estimators.containers import Container, container_of, distinct
from balanceflow.estimators.frames import check_types, with_foreign_frames
from balanceflow.estimators.labels import label_column, restore_labels, weight_column
from balanceflow.estimators.settings import Settings
from balanceflow.messages import Message, in_python
from balanceflow.names import fold_name
from balanceflow.recipe import Plan, PlannedStep
from balanceflow.runner.execution import stages
from balanceflow.runner.source_step import CARRIED, given_source
from balanceflow.table.engine import Origin
from balanceflow.table.ledger import Ledger
from balanceflow.table.storage import LocalCells

_READ_NO_FEATURES = {"random_over", "random_under", "shuffle", "drop_rare_classes"}


@dataclass(frozen=True)
class Outcome:
    X: Any
    y: Any
    width: int
    sources: np.ndarray
    """For each row, the input row that it is or, through its bases, descends from."""
    rows: np.ndarray
    """Each row's number in the ledger."""
    ledger: Ledger
    notes: list[Message]
    sample_weight: np.ndarray | None
    rules: tuple[Any, ...]


def resample(settings: Settings, X: Any, y: Any, sample_weight: Any = None) -> Outcome:
    try:
        with threads.limited_to(settings.jobs):
            X, restore_X = with_foreign_frames(X)
            y, restore_y = with_foreign_frames(y)
            outcome = _resample(settings, X, y, sample_weight)
            return replace(outcome, X=restore_X(outcome.X), y=restore_y(outcome.y))
    except BalanceflowError as error:
        error.fix = in_python(error.fix)
        raise


def _resample(settings: Settings, X: Any, y: Any, sample_weight: Any) -> Outcome:
    container = container_of(X)
    labels = label_column(y, X, container.shape[0])
    target = distinct(labels.name if isinstance(labels.name, str) else "y", container.has)
    carry = tuple(container.find(name, "carried column") for name in settings.carry)
    types = {_column(name, container, target): type for name, type in settings.types.items()}
    named = [*carry, *types, *(_column(name, container, target) for name in _named(settings))]
    by_rows_alone = all(map(_reads_no_features, settings.steps))
    frame = container.frame([x for x in dict.fromkeys(named) if x != target], by_rows_alone)
    frame = pd.concat([frame, labels.rename(target)], axis=1)
    check_types(frame, types, [*carry, target])

    weight = None
    if sample_weight is not None or any(x.step.kind == "weights" for x in settings.steps):
        weight = distinct("sample_weight", lambda name: container.has(name) or name == target)
        frame[weight] = weight_column(sample_weight, len(frame))
    ids = container.may_hold_ids and not by_rows_alone
    origin = Origin(LocalCells(frame), types, name_row="position {}".format, may_hold_ids=ids)
    steps = (PlannedStep("data", given_source(origin), {}), *settings.steps)
    plan = Plan(target, steps, settings.seed, carry, settings.distance, weight, settings.values)
    notes: list[Message] = []
    for stage in stages(plan):
        is_source, state = stage.planned is plan.steps[0], stage.state
        # A note on carried columns is news only where the user did not list them all.
        own = (x for x in stage.report.notes if not (x.kind == CARRIED and x.fields["expected"]))
        notes += own if is_source else stage.notes
    parts, rows = state.train.cells.collect(lambda part: part), state.train.rows
    labels = pd.concat([part.pop(target) for part in parts], ignore_index=True)
    weights = None if weight is None else np.concatenate([part.pop(weight) for part in parts])
    sources = state.ledger.ancestors()[rows]
    if by_rows_alone:
        resampled = container.take(sources)
    else:
        resampled = container.restore(parts, sources, rows >= state.ledger.loaded)
    width = container.shape[1]
    return Outcome(
        resampled,
        restore_labels(labels, y),
        width,
        sources,
        rows,
        state.ledger,
        notes,
        weights,
        state.rules,
    )


def _reads_no_features(planned: PlannedStep) -> bool:
    """Such steps only pick rows, so `X` need not become a table, nor a sparse one dense."""
    is_built_in = planned.step.function.__module__.startswith("balanceflow.")
    return (
        is_built_in
        and planned.name in _READ_NO_FEATURES
        and not planned.parameters.get("shrinkage")
    )


def _named(settings: Settings) -> list[str]:
    """The columns that the steps' parameters name."""
    values = (value for planned in settings.steps for value in planned.holding("columns").values())
    return [name for value in values for name in ([value] if isinstance(value, str) else value)]


def _column(name: str, container: Container, target: str) -> str:
    means_target = fold_name(name) == fold_name(target) and not container.has(name)
    return target if means_target else container.find(name)
