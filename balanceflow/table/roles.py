"""One type and one role for each column, set at the source and read by every step."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np
import pandas as pd
from pandas.api.types import is_object_dtype

from balanceflow.errors import DataError
from balanceflow.names import find_column
from balanceflow.table.columns import ColumnType, type_of
from balanceflow.table.storage import Cells

Role = Literal["target", "feature", "weight", "group", "time", "part", "carried"]

LISTED = "listed in carry"
UNUSABLE = {"date": "a date", "other": "holds lists or records"}


@dataclass(frozen=True)
class Column:
    type: ColumnType
    role: Role = "feature"
    reason: str = ""
    """Why it only travels with its row."""
    declared: bool = False
    """Whether the user or a step stated its type. Then it is never taken for an identifier."""


@dataclass(frozen=True)
class Roles:
    columns: Mapping[str, Column]
    """In table order."""
    target: str
    """It is not among the columns until the step that makes it has run."""

    def named(self, role: Role) -> list[str]:
        return [name for name, column in self.columns.items() if column.role == role]

    @cached_property
    def weight(self) -> str | None:
        return next(iter(self.named("weight")), None)

    @cached_property
    def features(self) -> list[str]:
        """Do not edit the list."""
        return self.named("feature")

    @cached_property
    def types(self) -> Mapping[str, ColumnType]:
        return {name: column.type for name, column in self.columns.items()}

    @cached_property
    def carried(self) -> Mapping[str, str]:
        """The reason for each column that only travels with its row."""
        return {name: column.reason for name, column in self.columns.items() if column.reason}

    @cached_property
    def declared(self) -> frozenset[str]:
        return frozenset(name for name, column in self.columns.items() if column.declared)

    def given(self, names: Collection[str], role: Role, reason: str = "") -> Roles:
        if not names:
            return self
        changed = {name: replace(self.columns[name], role=role, reason=reason) for name in names}
        return replace(self, columns={**self.columns, **changed})

    def carrying(self, reasons: Mapping[str, str]) -> Roles:
        """Those of these columns that are features are carried, each for its reason."""
        names = reasons.keys() & self.features
        changed = {x: replace(self.columns[x], role="carried", reason=reasons[x]) for x in names}
        return replace(self, columns={**self.columns, **changed}) if changed else self


def assign_roles(
    cells: Cells, target: str, carry: Sequence[str], weight: str | None, declared: Mapping[str, str]
) -> Roles:
    names = cells.columns
    listed = [find_column(name, names, "carried column") for name in carry]
    if target in listed:
        raise DataError(
            f"{target!r} is the target, so it cannot be carried.", "Take it out of `carry`."
        )
    weights = [] if weight is None else [find_column(weight, names, "weight")]
    if target in weights:
        raise DataError(f"{target!r} is the target, so it cannot be the weight.", "Name another.")
    types = _types(cells, names)
    alike = {type: _usable(Column(type)) for type in set(types.values())}
    columns = {name: alike[type] for name, type in types.items()}
    for name, type in declared.items():
        columns[name] = _usable(Column(cast(ColumnType, type), declared=True))
    roles = Roles(columns, target).given({target} & columns.keys(), "target")
    return roles.given(listed, "carried", LISTED).given(weights, "weight")


def after_edit(
    roles: Roles, before: Cells, after: Cells, renamed: Mapping[str, str], categories: set[str]
) -> Roles:
    """Roles follow their columns through an edit; a column that it adds is a feature."""
    old_dtypes = dict(zip(before.columns, before.dtypes_of(before.columns), strict=True))
    dtypes = dict(zip(after.columns, after.dtypes_of(after.columns), strict=True))
    source = {renamed.get(name, name): name for name in roles.columns}
    changed = [x for x in dtypes if x not in source or dtypes[x] != old_dtypes[source[x]]]
    retyped = _types(after, changed)
    columns = {}
    for name in dtypes:
        column = roles.columns[source[name]] if name in source else Column(retyped[name])
        # A declared category stays one, unless a step has turned it into fractions.
        is_kept = column.declared and column.type == "category" and retyped.get(name) != "number"
        if name in categories or is_kept:
            column = replace(column, type="category", declared=True)
        elif retyped.get(name, column.type) != column.type:
            column = replace(column, type=retyped[name])
        columns[name] = _usable(column)
    target = renamed.get(roles.target, roles.target)
    return Roles(columns, target).given({target} & {*columns}, "target")


def _usable(column: Column) -> Column:
    if column.role == "feature" and column.type in UNUSABLE:
        return replace(column, role="carried", reason=UNUSABLE[column.type])
    return column


def _types(cells: Cells, names: Sequence[str]) -> dict[str, ColumnType]:
    """Looks at a column's cells only where its dtype does not settle the matter."""
    dtypes = cells.dtypes_of(names)
    by_dtype = {dtype: _type_by_dtype(dtype) for dtype in set(dtypes)}
    types: dict[str, Any] = dict(zip(names, map(by_dtype.get, dtypes), strict=True))
    vague = [x for x, type in types.items() if not type] if None in by_dtype.values() else []
    return types | cells.summarise(dict.fromkeys(vague, type_of))


def _type_by_dtype(dtype: Any) -> ColumnType | None:
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return "number" if dtype.kind == "f" else "integer"
    is_vague = is_object_dtype(dtype) or hasattr(dtype, "pyarrow_dtype")
    return None if is_vague else type_of(pd.Series([], dtype=dtype))
