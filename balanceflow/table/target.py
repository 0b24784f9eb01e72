"""Stops a run whose target cannot be a set of classes."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np

from balanceflow.errors import DataError
from balanceflow.names import fold_level, listing
from balanceflow.table.classes import Classes, describe_counts
from balanceflow.table.columns import MISSING
from balanceflow.table.roles import Roles, words_of

_MOST_NUMBERS_BEYOND_DOUBT = 10
_MOST_NUMBERS_AS_LABELS = 20
_MOST_FRACTIONS_AS_LABELS = 5
_MOST_NUMBERED_CLASSES = 50
_FEWEST_ROWS_OF_A_CLASS = 5
_AMOUNT_WORD = re.compile(
    r"(amount|amt|price|cost|fee|charge|total|sum|count|quantity|qty|unit|age)s?|sales|revenue"
    r"|income|salary|spend|balance|duration|tenure|weight|height|length|years|months|weeks|days"
    r"|hours|minutes|seconds|.*(金额|金額|价格|價格|数量|數量|年龄|年齡)"
)


def check_target(classes: Classes, roles: Roles, name_row: Callable[[int], str]) -> None:
    """`name_row` says where the row at a position came from."""
    check_discrete(classes, roles)
    gaps = np.flatnonzero(classes.codes == MISSING)
    if len(gaps):
        raise DataError(
            f"The target {roles.target!r} has gaps: no label in {len(gaps):,} of "
            f"{len(classes.codes):,} rows, first at {name_row(gaps[0])}.",
            f"Fill them in, or add `- drop_missing: [{roles.target}]` after the first step.",
        )
    if roles.target not in roles.declared:
        _check_spellings(classes, roles.target, name_row)
    check_several(classes, roles.target)


def check_several(classes: Classes, target: str) -> None:
    counts = classes.counts()
    if not counts:
        raise DataError("The table has no rows.", "Give it rows of at least two classes.")
    if len(counts) == 1:
        raise DataError(
            f"The target {target!r} has only one class in the training rows: "
            f"{describe_counts(counts)}.",
            "Balancing needs two or more. Check `target`, and any `filter` or `split` step.",
        )


def check_discrete(classes: Classes, roles: Roles) -> None:
    if roles.target in roles.declared and roles.types[roles.target] == "category":
        return
    counts = classes.counts()
    numeric = roles.types[roles.target] in ("number", "integer")
    mostly_lone = 2 * sum(n == 1 for n in counts.values()) > len(counts)
    if numeric:
        suspect = _are_amounts(counts, roles.target) or (mostly_lone and len(counts) > 5)
    else:
        suspect = mostly_lone and len(counts) > _MOST_NUMBERS_AS_LABELS
    if suspect:
        raise DataError(
            f"The target {roles.target!r} looks continuous"
            f"{'' if numeric else ', or like an identifier'}: it has {len(counts):,} different "
            f"values in {len(classes.codes):,} rows, such as {listing(list(counts)[:5])}.",
            "Name a column of classes as the target, or cut this one into classes first. "
            f"If these are classes, declare `types: {{{roles.target}: category}}`.",
        )


def _are_amounts(counts: dict[str, int], name: str) -> bool:
    values = np.sort(np.array(list(counts), dtype=np.float64))
    if (values != np.rint(values)).any():
        return len(values) > _MOST_FRACTIONS_AS_LABELS
    if len(values) <= _MOST_NUMBERS_BEYOND_DOUBT:
        return False
    if (words := words_of(name)) and _AMOUNT_WORD.fullmatch(words[-1]):
        return True
    well_filled = min(counts.values()) >= _FEWEST_ROWS_OF_A_CLASS
    if len(values) <= _MOST_NUMBERS_AS_LABELS:
        return not well_filled and bool(values[-1] - values[0] > 2 * len(values))
    numbered = values[0] in (0, 1) and (np.diff(values) == 1).all() and well_filled
    return not numbered or len(values) > _MOST_NUMBERED_CLASSES


def _check_spellings(classes: Classes, target: str, name_row: Callable[[int], str]) -> None:
    first_spelling: dict[str, str] = {}
    counts = classes.counts()
    for label in counts:
        usual = first_spelling.setdefault(fold_level(label), label)
        if usual != label:
            row = int(np.argmax(classes.codes == classes.labels.index(label)))
            raise DataError(
                f"The labels {usual!r} ({counts[usual]:,}) and {label!r} ({counts[label]:,}, "
                f"first at {name_row(row)}) differ only in letter case, width or a full stop.",
                f"If they are one class, add `- replace: {{{target}: {{{label!r}: {usual!r}}}}}`. "
                f"If they are two, declare `types: {{{target}: category}}`.",
            )
