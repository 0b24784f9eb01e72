"""Runs a `Resampler`'s steps with the runner that recipes use."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from balanceflow import threads
from balanceflow.api.step import Step
from balanceflow.errors import BalanceflowError, DataError
from balanceflow.estimators.containers import Container, container_of, distinct
from balanceflow.estimators.labels import label_column, restore_labels
from balanceflow.estimators.settings import Settings
from balanceflow.estimators.wording import in_python_terms
from balanceflow.names import fold_name
from balanceflow.recipe import Plan, PlannedStep
from balanceflow.runner.context import Context
from balanceflow.runner.loading import first_state
from balanceflow.runner.state import State
from balanceflow.runner.steps import advance
from balanceflow.table.cells import LocalCells
from balanceflow.table.columns import type_of
from balanceflow.table.engine import Origin
from balanceflow.table.ledger import Ledger
from balanceflow.table.roles import LISTED

_READ_NO_FEATURES = {"random_over", "random_under", "shuffle", "drop_rare_classes"}
_INPUT = PlannedStep("input", Step(lambda source: None, "source", "input"), {})
"""Stands where a recipe has its `load`."""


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
    notes: list[str]


def resample(settings: Settings, X: Any, y: Any) -> Outcome:
    try:
        with threads.limited_to(settings.jobs):
            return _resample(settings, X, y)
    except BalanceflowError as error:
        error.fix = in_python_terms(error.fix)
        raise


def _resample(settings: Settings, X: Any, y: Any) -> Outcome:
    container = container_of(X)
    labels = label_column(y, X, container.shape[0])
    target = distinct(labels.name if isinstance(labels.name, str) else "y", container.has)
    carry = tuple(container.find(name, "carried column") for name in settings.carry)
    types = {_column(name, container, target): type for name, type in settings.types.items()}
    named = [*carry, *types, *(_column(name, container, target) for name in _named(settings))]
    by_rows_alone = all(map(_reads_no_features, settings.steps))
    frame = container.frame([x for x in dict.fromkeys(named) if x != target], by_rows_alone)
    frame = pd.concat([frame, labels.rename(target)], axis=1)
    _check_types(types, frame)

    plan = Plan(target, settings.steps, settings.seed, carry, settings.distance)
    origin = Origin(LocalCells(frame), types, name_row=lambda row: f"position {row}")
    state, notes = _run(plan, origin, container.may_hold_ids and not by_rows_alone)

    parts, rows = state.train.cells.collect(lambda part: part), state.train.rows
    labels = pd.concat([part.pop(target) for part in parts], ignore_index=True)
    sources = _ancestors(state.ledger)[rows]
    if by_rows_alone:
        resampled = container.take(sources)
    else:
        resampled = container.restore(parts, sources, rows >= state.ledger.loaded)
    width = container.shape[1]
    return Outcome(resampled, restore_labels(labels, y), width, sources, rows, state.ledger, notes)


def _run(plan: Plan, origin: Origin, find_identifiers: bool) -> tuple[State, list[str]]:
    reading = Context(plan, _INPUT)
    state = first_state(origin, reading, find_identifiers=find_identifiers)
    # A note on carried columns is news only where the user did not list them all.
    unasked = any(reason != LISTED for reason in state.roles.carried.values())
    notes = [note for note in reading.notes if unasked or not note.startswith("Carried")]
    for planned in plan.steps:
        context = Context(plan, planned)
        roles, state = state.roles, advance(state, context)
        if not find_identifiers and state.roles != roles:  # a rows step has looked for them
            state = replace(state, roles=roles)
            context.notes = [note for note in context.notes if not note.startswith("Carried")]
        notes += [f"{planned.name}: {note}" for note in context.notes]
    return state, notes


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
    names: list[str] = []
    for planned in settings.steps:
        for parameter in planned.step.parameters():
            if parameter.marks.holds == "columns" and (value := planned.parameters[parameter.name]):
                names += [value] if isinstance(value, str) else value
    return names


def _column(name: str, container: Container, target: str) -> str:
    means_target = fold_name(name) == fold_name(target) and not container.has(name)
    return target if means_target else container.find(name)


def _check_types(types: dict[str, str], frame: pd.DataFrame) -> None:
    for name, type in types.items():
        column = frame[name].dropna()
        if type in ("number", "integer") and len(column):
            if type_of(column) not in ("number", "integer"):
                raise DataError(
                    f"The column {name!r} is declared `{type}`, and holds {column.iloc[0]!r}.",
                    "Convert it first, for example with `pandas.to_numeric`.",
                )
            if type == "integer" and type_of(column) == "number" and any(v % 1 for v in column):
                raise DataError(
                    f"The column {name!r} is declared `integer`, and holds fractions.",
                    "Declare it `number`, or round it first.",
                )


def _ancestors(ledger: Ledger) -> np.ndarray:
    ancestors = np.arange(ledger.total)
    for made in ledger.made:
        ancestors[made.first : made.first + len(made.batch.base)] = ancestors[made.batch.base]
    return ancestors
