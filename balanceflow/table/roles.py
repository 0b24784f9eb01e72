"""Which column is the target, which are features, and which merely travel with their rows."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import pandas as pd
from pandas.api.types import is_object_dtype

from balanceflow.errors import DataError
from balanceflow.names import find_column
from balanceflow.table.cells import Cells
from balanceflow.table.columns import ColumnType, is_text, type_of

LISTED = "listed in carry"
IDENTIFIER = "looks like an identifier"
_NEVER_FEATURES = {"date": "a date", "other": "holds lists or records"}

_FEWEST_ROWS_TO_JUDGE = 5
_FEWEST_ROWS_FOR_A_LOOSE_COUNT = 30
_NEARLY_ALL = 0.9
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_ID_WORD = re.compile(
    r"ids?|uid|uuid|guid|identifier|key|no|nr|idx|index|unnamed|mrn|ssn|code|serial|.*(号|號|编码)"
    r"|(user|cust|customer|client|patient|order|account|member|row|record|item|case|trans\w*)id"
)


@dataclass(frozen=True)
class Roles:
    target: str
    types: Mapping[str, ColumnType]
    """Every column, in table order."""
    carried: Mapping[str, str]
    """The reason for each column that is neither target nor feature."""
    declared: frozenset[str]
    """Columns whose type the user stated: never identifiers, and their levels are as typed."""

    @property
    def features(self) -> list[str]:
        return [name for name in self.types if name != self.target and name not in self.carried]

    @property
    def listed(self) -> list[str]:
        """The columns that the recipe lists in `carry`."""
        return [name for name, reason in self.carried.items() if reason == LISTED]

    def carrying(self, reasons: Mapping[str, str]) -> Roles:
        return replace(self, carried={**self.carried, **reasons})


def assign_roles(
    cells: Cells, target: str, carry: Sequence[str], declared: Mapping[str, str]
) -> Roles:
    columns = cells.columns
    target = find_column(target, columns, "target")
    types = _types(cells, columns)
    types.update(cast(Mapping[str, ColumnType], declared))
    listed = {find_column(name, columns, "carried column"): LISTED for name in carry}
    if target in listed:
        raise DataError(
            f"{target!r} is the target, so it cannot be carried.", "Take it out of `carry`."
        )
    return Roles(target, types, {**_unusable(types, target), **listed}, frozenset(declared))


def after_edit(
    roles: Roles, before: Cells, after: Cells, renamed: Mapping[str, str], categories: set[str]
) -> Roles:
    """Roles follow their columns through an edit; a column that it adds is a feature."""
    dtypes_before, dtypes = before.empty.dtypes, after.empty.dtypes
    source = {renamed.get(name, name): name for name in roles.types}
    source = {new: old for new, old in source.items() if new in dtypes}
    kept = {new: old for new, old in source.items() if dtypes[new] == dtypes_before[old]}
    fresh = _types(after, [name for name in dtypes.index if name not in kept])
    types = {name: fresh.get(name) or roles.types[kept[name]] for name in dtypes.index}
    declared = {new for new, old in source.items() if old in roles.declared}
    categories = categories | {new for new in declared if roles.types[source[new]] == "category"}
    types.update(dict.fromkeys(categories, "category"))
    target = renamed.get(roles.target, roles.target)
    carried = {new: roles.carried[old] for new, old in source.items() if old in roles.carried}
    return Roles(
        target, types, {**_unusable(types, target), **carried}, frozenset(declared | categories)
    )


def with_identifiers_carried(roles: Roles, cells: Cells) -> Roles:
    suspects = {
        name: partial(_is_identifier, name=name, type=roles.types[name])
        for name in roles.features
        if name not in roles.declared and roles.types[name] != "number"
    }
    found = [name for name, verdict in cells.summarise(suspects).items() if verdict]
    if len(found) == len(roles.features):
        # A table needs a feature, so a lone count such as 1, 2, 3 is more likely a measurement.
        found = [name for name in found if roles.types[name] != "integer" or named_like_id(name)]
    return roles.carrying(dict.fromkeys(found, IDENTIFIER))


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(unicodedata.normalize("NFKC", name))]


def named_like_id(name: str) -> bool:
    words = words_of(name)
    return bool(words) and (words[0] == "id" or bool(_ID_WORD.fullmatch(words[-1])))


def _types(cells: Cells, names: Sequence[str]) -> dict[str, ColumnType]:
    """Looks at a column's cells only where its dtype does not settle the matter."""
    empty = cells.empty
    dtypes = empty.dtypes.to_dict()
    vague = [x for x in names if is_object_dtype(dtypes[x]) or hasattr(dtypes[x], "pyarrow_dtype")]
    seen = cells.summarise(dict.fromkeys(vague, type_of))
    one_of_each = {str(dtypes[name]): name for name in names if name not in seen}
    by_dtype = {dtype: type_of(empty[name]) for dtype, name in one_of_each.items()}
    return {name: seen.get(name) or by_dtype[str(dtypes[name])] for name in names}


def _unusable(types: Mapping[str, ColumnType], target: str) -> dict[str, str]:
    return {
        name: _NEVER_FEATURES[type]
        for name, type in types.items()
        if type in _NEVER_FEATURES and name != target
    }


def _is_identifier(column: pd.Series, name: str, type: ColumnType) -> bool:
    values = column.dropna()
    if len(values) < _FEWEST_ROWS_TO_JUDGE:
        return False
    if type == "category":
        return is_text(values) and values.nunique() >= _NEARLY_ALL * len(values)
    span = int(values.max()) - int(values.min()) + 1
    if len(values) < _FEWEST_ROWS_FOR_A_LOOSE_COUNT:
        # So few measurements can be distinct and close together by chance.
        counts = span == len(values) and values.is_monotonic_increasing
    else:
        # A count may have lost some rows, or been shuffled.
        counts = _NEARLY_ALL * span <= len(values) or (
            span <= 2 * len(values) and values.is_monotonic_increasing
        )
    return span >= len(values) and (counts or named_like_id(name)) and bool(values.is_unique)
