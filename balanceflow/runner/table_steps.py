"""Runs rows, columns, split and learned steps. Their kind decides what reaches the test rows."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from balanceflow.api.step import Apply
from balanceflow.api.table import Split, Table
from balanceflow.errors import DataError
from balanceflow.runner.context import Context
from balanceflow.runner.contract import checked_selection
from balanceflow.runner.source_step import mention_carried, recheck_identifiers, with_classes
from balanceflow.runner.state import FittedStep, Part, State
from balanceflow.table.classes import Classes, describe_counts
from balanceflow.table.columns import MISSING
from balanceflow.table.roles import after_edit
from balanceflow.table.storage import lent
from balanceflow.table.target import check_labels, check_several


def with_target_checked(state: State) -> State:
    """Checked as late as can be, so that earlier steps may mend the labels."""
    if state.target_checked:
        check_several(state.classes, state.roles.target)
        return state
    state.target.check_values(state.classes, state.roles)
    name_row, rows = state.origin.name_row, state.train.rows
    check_labels(state.classes, state.roles, lambda at: name_row(int(rows[at])))
    return replace(state, target_checked=True)


def select_rows(state: State, context: Context) -> State:
    table = table_of(state, context)
    kept = checked_selection(context.call(table), len(table), "the rows to keep", context)
    after = state.keeping(kept, context.planned.name)
    if not len(kept):
        raise DataError(
            f"The step would remove all {len(table):,} rows.", "Loosen it, or remove it."
        )
    if not table.may_lose_classes:
        refuse_lost_classes(state, after.classes, "Loosen the step, or name fewer `columns`.")
    if len(kept) < len(table) and state.split is None and state.balance is None:
        after = recheck_identifiers(after, context)
    return after


def refuse_lost_classes(before: State, after: Classes, fix: str) -> None:
    counts = before.classes.counts()
    lost = {label: n for label, n in counts.items() if label not in after.counts()}
    if lost:
        if not before.target_checked:
            before.target.check_values(before.classes, before.roles)
        raise DataError(
            f"The step would remove every row of class {describe_counts(lost)}. "
            f"Before it, the classes are {describe_counts(counts)}.",
            f"{fix} To do without a class, remove it first with `drop_rare_classes` or `filter`.",
        )


def split_rows(state: State, context: Context) -> State:
    state = with_target_checked(state)
    state = replace(state, classes=state.classes.ranked())
    table = table_of(state, context)
    split = context.call(table)
    if not isinstance(split, Split):
        raise context.breach(f"a split step returns Split, not {type(split).__name__}")
    is_test = np.zeros(len(table), bool)
    is_test[checked_selection(split.test, len(table), "`test`", context)] = True
    if is_test.all() or not is_test.any():
        raise DataError(
            f"The split would put all {len(table):,} rows on one side.",
            "Change `test`, or check the column that it splits by.",
        )
    after = state.holding_out(np.flatnonzero(~is_test), np.flatnonzero(is_test))
    refuse_lost_classes(
        state, after.classes, "All of them fall in the test part: change the split."
    )
    tested = state.classes.take(np.flatnonzero(is_test)).counts()
    if untested := {k: n for k, n in state.classes.counts().items() if k not in tested}:
        context.note(f"The test part has no row of class {describe_counts(untested)}.")
    roles = state.roles
    if split.group in roles.features and split.group not in roles.declared:
        # Blending the group would invent rows for groups that belong to the test part.
        roles = roles.given([split.group], "group", "the split's group")
        mention_carried(roles, state.roles, context)
    return replace(after, split=split, roles=roles)


def edit_columns(state: State, context: Context) -> State:
    table = table_of(state, context)
    try:
        # Through JSON, so that `apply` later gives new rows exactly this treatment.
        learned = context.call(table)
        learned = json.loads(json.dumps(learned, default=_plain))
    except _NotJson as error:
        raise context.breach(f"it must return JSON data, not {error}") from error
    assert context.planned.step.apply is not None
    edit = partial(edited, apply=context.planned.step.apply, learned=learned)
    cells = state.train.cells.map(edit)
    if declare := context.planned.step.changes:
        table.renamed = {**table.renamed, **declare(learned, table.columns).renames}
    target = table.renamed.get(table.target, table.target)
    if target not in cells.columns:
        raise context.breach(f"it removed the target {target!r}")
    roles = after_edit(state.roles, state.train.cells, cells, table.renamed, table.categories)
    cells, classes = with_classes(cells, target, state.target)
    after = replace(
        state,
        train=Part(cells, state.train.rows),
        test=state.test and Part(state.test.cells.map(edit), state.test.rows),
        roles=roles,
        edits=(*state.edits, FittedStep(context.planned, learned, table.renamed)),
        real_rows=state.real_rows and state.real_rows.edited(edit, roles),
    )
    return _relabelled(after, classes)


def edited(frame: pd.DataFrame, apply: Apply, learned: Any) -> pd.DataFrame:
    result = apply(lent(frame), learned)
    if not isinstance(result, pd.DataFrame) or not result.index.equals(frame.index):
        raise ValueError("`apply` must return a frame of the same rows in the same order")
    if not result.columns.is_unique or not all(isinstance(name, str) for name in result.columns):
        raise ValueError("`apply` must return columns whose names are distinct text")
    return result


def table_of(state: State, context: Context) -> Table:
    return Table(state.train.cells, state.classes, state.roles, context.rng, context.note)


def _relabelled(state: State, classes: Classes) -> State:
    """Carries what was settled about the classes over to their labels after an edit."""
    old = state.classes
    has_missing = bool((classes.codes == MISSING).any())
    if state.balance is None or has_missing:
        checked = state.target_checked and not has_missing
        return replace(state, classes=classes, target_checked=checked)
    new_label = {
        label: classes.labels[classes.codes[np.argmax(old.codes == old.labels.index(label))]]
        for label in old.counts()
    }
    counts_before = dict.fromkeys([*new_label.values(), *classes.labels], 0)
    for label, new in new_label.items():
        counts_before[new] += state.balance.counts_before.get(label, 0)
    minority = new_label.get(state.balance.minority, state.balance.minority)
    balance = replace(state.balance, minority=minority, counts_before=counts_before)
    return replace(state, classes=classes.ordered(list(counts_before)), balance=balance)


class _NotJson(Exception):
    pass


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise _NotJson(type(value).__name__)
