"""Runs a split step, and holds its rows out."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from balanceflow.api.table import Split
from balanceflow.errors import DataError
from balanceflow.runner.context import Context
from balanceflow.runner.contract import checked_selection
from balanceflow.runner.source_step import mention_carried
from balanceflow.runner.state import State
from balanceflow.runner.table_steps import refuse_lost_classes, table_of, with_target_checked
from balanceflow.table.classes import describe_counts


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
    validation = np.empty(0, np.int64)
    if split.validation is not None:
        validation = checked_selection(split.validation, len(table), "`validation`", context)
    train = np.setdiff1d(np.flatnonzero(~is_test), validation)
    after = state.holding_out(train, np.flatnonzero(is_test), validation)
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
