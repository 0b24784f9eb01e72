"""Runs a source step and works out the columns' roles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from balanceflow.api.source import Source
from balanceflow.api.step import Step
from balanceflow.errors import DataError
from balanceflow.names import find_column, listing, match_column
from balanceflow.recipe.plan import Plan
from balanceflow.runner.context import Context
from balanceflow.runner.state import Part, State
from balanceflow.table.classes import Classes
from balanceflow.table.columns import MISSING, is_text
from balanceflow.table.engine import Origin
from balanceflow.table.identifiers import id_kind, with_identifiers_carried
from balanceflow.table.ledger import Ledger
from balanceflow.table.related import Related, find_related
from balanceflow.table.roles import LISTED, Roles, assign_roles
from balanceflow.table.storage import Cells, LocalCells
from balanceflow.table.target import ClassTarget, Target

CARRIED = "Carried, and not used as features: {columns}."
GROUP = "the split's group"
_SHARED = (
    "{rows:,} held-out rows {what} a training row. "
    "Scores on them are too high for a model that is meant for new cases."
)


def given_source(origin: Origin) -> Step:
    """Stands where a recipe has its `load`, for a table that is in memory."""
    return Step(lambda source: origin, "source", "data", self_contained=True)


def _load(context: Context) -> Origin:
    plan = context.plan
    target = name_when_loaded(plan.target, plan)
    source = Source(context.engine, plan.folder, plan.resolve, target, context.rng, context.note)
    made = context.call(source)
    if isinstance(made, pd.DataFrame):
        if not made.columns.is_unique or not all(isinstance(name, str) for name in made.columns):
            raise context.breach("column names must be distinct text")
        made = Origin(context.engine.hold(made))
    elif isinstance(made, Origin) and type(made.cells) is LocalCells:
        made = replace(made, cells=context.engine.hold(made.cells.frame()))
    if not isinstance(made, Origin):
        raise context.breach(f"a source returns a data frame, not {type(made).__name__}")
    for note in made.notes:
        context.note(note)
    return made


def first_state(context: Context) -> State:
    origin = _load(context)
    plan, cells = context.plan, origin.cells
    if not len(cells):
        raise DataError("The table has no rows.", "Give it rows of at least two classes.")
    target, *carry = (
        name_when_loaded(name, plan, cells.columns) for name in (plan.target, *plan.carry)
    )
    may_be_made = any(
        x.step.kind == "columns" and (x.step.makes_target or not x.step.changes) for x in plan.steps
    )
    if match_column(target, cells.columns) or not may_be_made:
        target = find_column(target, cells.columns, "target")
    weight = plan.weight and name_when_loaded(plan.weight, plan, cells.columns)
    roles = assign_roles(cells, target, carry, weight, origin.declared)
    if origin.may_hold_ids:
        roles = with_identifiers_carried(roles, cells)
        if not origin.held_out and all(x.step.kind != "split" for x in plan.steps):
            _mention_repeated_ids(roles, context)
    mention_carried(roles, None, context)
    kind = ClassTarget()
    cells, classes = with_classes(cells, roles.target, kind)
    rows = np.arange(len(cells), dtype=Ledger.number_type(len(cells)))
    if not plan.keeps_loaded and not any(planned.holding("fitted") for planned in plan.steps):
        # Only a fitted file describes the loaded cells. Otherwise they can be freed.
        origin = origin.without_rows()
    state = State(Part(cells, rows), classes, roles, Ledger(len(cells)), origin, kind)
    if not origin.held_out:
        return state
    ends = len(rows) - np.cumsum([origin.held_out.get(x, 0) for x in ("test", "validation")])
    train, validation, test = np.split(rows, ends[::-1])
    related = find_related(cells, roles, classes.codes, asks=False)
    mention_shared(related, train, context)
    return with_related(state, related, context).holding_out(train, test, validation)


def with_related(state: State, related: Related, context: Context) -> State:
    """Later steps and folds keep these rows together."""
    names = [x for x in related.columns if x in state.roles.features]
    # Blending a group would invent rows for groups that belong to the test part.
    roles = state.roles.given({*names} - state.roles.declared, "group", GROUP)
    mention_carried(roles, state.roles, context)
    if related.units is None:
        return replace(state, roles=roles)
    units = np.arange(state.ledger.loaded) + len(related.units)
    units[state.train.rows] = related.units
    return replace(state, roles=roles, units=units)


def mention_shared(
    related: Related, train: np.ndarray, context: Context, held: np.ndarray | None = None
) -> None:
    """Where the parts were not drawn here, say what they share. `held` is by default the rest."""
    for name, codes in related.keys.items():
        others = np.delete(codes, train) if held is None else codes[held]
        if shared := int((np.isin(others, codes[train]) & (others != MISSING)).sum()):
            what = "are copies of" if name is None else f"share their {name!r} with"
            context.note(_SHARED, rows=shared, what=what)


def with_classes(cells: Cells, target: str, kind: Target) -> tuple[Cells, Classes]:
    """The cells with any padding cut from their labels, and their classes."""
    if target not in cells.columns:
        return cells, Classes((), np.full(len(cells), MISSING, np.int8))
    classes, padded = cells.summarise({target: partial(_classes_and_padding, kind=kind)})[target]
    return cells.map(partial(_trimmed, target=target)) if padded else cells, classes


def name_when_loaded(name: str, plan: Plan, columns: Sequence[str] = ()) -> str:
    """`target` and `carry` may use the name that a column has in the file, or once renamed."""
    for planned in reversed(plan.steps):
        for renames in planned.holding("renames").values():
            if match_column(name, columns) is None:
                name = {new: old for old, new in renames.items()}.get(name, name)
    return name


def mention_carried(roles: Roles, before: Roles | None, context: Context) -> None:
    fresh = {
        name: reason
        for name, reason in roles.carried.items()
        if before is None or name not in before.carried
    }
    if fresh:
        named = (name if why == LISTED else f"{name} ({why})" for name, why in fresh.items())
        context.note(CARRIED, columns=listing(named, 50), expected={*fresh.values()} == {LISTED})


def recheck_identifiers(state: State, context: Context) -> State:
    """An id that came twice in repeated rows shows itself once they are dropped."""
    if not state.origin.may_hold_ids:
        return state
    roles = with_identifiers_carried(state.roles, state.train.cells)
    mention_carried(roles, state.roles, context)
    return replace(state, roles=roles)


def _mention_repeated_ids(roles: Roles, context: Context) -> None:
    suspects = [
        name
        for name in roles.features
        if roles.types[name] == "integer"
        and name not in roles.declared
        and id_kind(name) in ("person", "id")
    ]
    if suspects:
        context.note(
            f"Used as numbers, though named like ids, since values repeat: {listing(suspects)}. "
            "List an id under `carry`."
        )


def _classes_and_padding(target: pd.Series, kind: Target) -> tuple[Classes, bool]:
    spellings = pd.Series(target.dropna().unique(), dtype=object)
    padded = is_text(spellings) and any(text != text.strip() for text in spellings)
    return kind.classes(target), padded


def _trimmed(frame: pd.DataFrame, target: str) -> pd.DataFrame:
    labels = frame[target]
    if isinstance(labels.dtype, pd.CategoricalDtype):
        dtype = pd.CategoricalDtype(labels.cat.categories.str.strip().unique(), labels.cat.ordered)
    else:
        dtype = labels.dtype
    frame[target] = labels.str.strip().astype(dtype)
    return frame
