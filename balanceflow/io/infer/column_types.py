"""Settles each column's type from a survey, or says what is ambiguous and which key settles it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from balanceflow.errors import DataError
from balanceflow.io.as_text import kind_of
from balanceflow.io.infer.column_kind import as_text, meant_kind, stray, whole_type
from balanceflow.io.infer.dates import NO_ZONE, ORDERS, zone_name
from balanceflow.io.infer.evidence import Evidence, Like, Survey, wanted_kinds
from balanceflow.io.infer.numerals import DECIMAL_COMMA, DECIMAL_POINT, FRACTIONS, THOUSANDS_COMMA
from balanceflow.io.options import ReadOptions
from balanceflow.io.raw_table import TEXT
from balanceflow.names import find_column, listing, match_column


@dataclass(frozen=True)
class ColumnType:
    kind: str
    """text, category (text as typed), integer, number, date, boolean, or stored (the file's)."""
    arrow: pa.DataType = TEXT
    gaps: bool = False
    plain: bool = False
    """Whether Arrow can read the numbers as they stand."""
    decimal: str | None = None
    order: str | None = None
    levels: tuple[Any, ...] = ()


@dataclass
class Typing:
    columns: dict[str, ColumnType] = field(default_factory=dict)
    wanted: dict[str, str] = field(default_factory=dict)
    declared: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    text_dates: list[str] = field(default_factory=list)
    """Dates that stay text, since no one time zone could hold their offsets."""

    def as_json(self) -> dict[str, Any]:
        """What `like` takes. Counts and amounts are one kind, since new rows may hold either."""
        described = {}
        for name, column in self.columns.items():
            kind = kind_of(column.arrow) if column.kind == "stored" else column.kind
            described[name] = {
                "kind": "numeric" if kind in ("integer", "number", "decimal") else kind,
                **({"decimal": column.decimal} if column.decimal else {}),
                **({"date_order": column.order} if column.order else {}),
            }
        return described


def decide(
    found: Survey, options: ReadOptions, target: str | None, like: Like | None = None
) -> Typing:
    names = list(found.columns)
    if not found.rows:
        raise DataError(f"{found.source} has no rows.", "Load a table with rows below its header.")
    typing = Typing(wanted=wanted_kinds(names, options, like), notes=list(found.notes))
    for name, kind in (options.types or {}).items():
        if like is None or match_column(name, names) is not None:
            typing.declared[find_column(name, names, "declared column")] = kind
    labels = match_column(target, names) if target else None
    kinds = {
        name: typing.wanted.get(name) or meant_kind(name, evidence, name == labels)
        for name, evidence in found.columns.items()
        if evidence.count("filled") or not evidence.stored
    }
    numeric = [name for name in kinds if kinds[name] in ("numeric", "integer", "number")]
    habits = _Habits(found, options, numeric, [name for name in kinds if kinds[name] == "date"])
    earlier = {match_column(name, names): how for name, how in (like or {}).items()}
    for name, evidence in found.columns.items():
        hints = earlier.get(name, {})
        if name not in kinds:
            column = _stored(name, evidence)
        elif evidence.stored and not all(map(pa.types.is_null, evidence.stored)):
            raise _mixed_files(name, [*evidence.stored, "text"])
        elif name in habits.numeric:
            column = _number(name, evidence, kinds[name], habits.decimal(name, hints), typing)
        elif kinds[name] == "date":
            column = _date(name, evidence, habits.order(name, hints), typing)
        elif kinds[name] == "boolean":
            column = ColumnType("boolean", pa.bool_(), bool(evidence.count("empty", "gap word")))
        else:
            column = ColumnType(kinds[name])
        typing.columns[name] = column
    if spelt := _spelt_gaps(found, typing):
        typing.notes.append(f"Read as gaps: {listing(spelt, 6)}.")
    return typing


def _spelt_gaps(found: Survey, typing: Typing) -> list[str]:
    traits = {
        name: "?" if column.kind == "text" else "gap word"
        for name, column in typing.columns.items()
    }
    return [
        f"{found.columns[name].example(trait).cell!r} in {name}"
        for name, trait in traits.items()
        if found.columns[name].count(trait)
    ]


@dataclass
class _Habits:
    """How the table writes numbers and dates, for columns whose own cells do not show it."""

    found: Survey
    options: ReadOptions
    numeric: list[str]
    dated: list[str]

    def __post_init__(self) -> None:
        self.numbers, self.dates = Evidence(), Evidence()
        for whole, names in ((self.numbers, self.numeric), (self.dates, self.dated)):
            for name in names:
                whole.counts.update(self.found.columns[name].counts)

    def decimal(self, name: str, hints: Mapping[str, Any]) -> str | None:
        if self.options.decimal:
            return self.options.decimal
        own = self.found.columns[name]
        fix = 'Say which mark is the decimal one, with `decimal: "."` or `decimal: ","`.'
        if own.count(*DECIMAL_POINT) and own.count(*DECIMAL_COMMA):
            raise DataError(
                f"The column {name!r} has both {own.example(*DECIMAL_POINT)} "
                f"and {own.example(*DECIMAL_COMMA)}.",
                fix,
            )
        if own.count(*DECIMAL_COMMA):
            return ","
        if not own.count("comma?") and own.count(*DECIMAL_POINT):
            return "."
        if not own.count("comma?", "point?"):
            return None
        point, comma = self.numbers.count(*DECIMAL_POINT), self.numbers.count(*DECIMAL_COMMA)
        if comma and not point:
            return ","
        if own.count("comma?"):
            if own.count(*THOUSANDS_COMMA) or (self.numbers.count(*THOUSANDS_COMMA) and not comma):
                return "."
        elif not comma and (point or not self.found.semicolons):
            return hints.get("decimal", ".") if not point else "."
        if "decimal" in hints:
            return str(hints["decimal"])
        raise DataError(
            f"In the column {name!r}, the mark in {own.example('comma?', 'point?')} "
            "could be a decimal mark or a thousands mark.",
            fix,
        )

    def order(self, name: str, hints: Mapping[str, Any]) -> str | None:
        """None where every order gives the same dates."""
        own = self.found.columns[name]
        if own.count("no date", "number"):
            raise stray(name, own, "dates", "no date", "number")
        asked = self.options.date_order
        fitting = [order for order in ORDERS if not own.count(f"not {order}")]
        if asked and asked not in fitting:
            raise stray(name, own, f"dates in the order {asked}", f"not {asked}")
        if not fitting:
            raise DataError(
                f"The column {name!r} has dates in two orders: {own.example('not mdy')} "
                f"and {own.example('not dmy')}.",
                f"Write them in one order, or {as_text(name)}.",
            )
        doubts = [pair for a in fitting for b in fitting if own.count(pair := f"{a} or {b}")]
        if not doubts:
            return None if len(fitting) == len(ORDERS) else asked or fitting[0]
        shared = [order for order in fitting if not self.dates.count(f"not {order}")]
        order = asked or (shared[0] if len(shared) == 1 else hints.get("date_order"))
        if order in fitting:
            return order
        firsts = {"dmy": "day", "mdy": "month", "ymd": "year"}
        raise DataError(
            f"In the column {name!r}, {own.example(*doubts)} could have the "
            f"{' or the '.join(firsts[order] for order in fitting)} first.",
            f"Add {' or '.join(f'`date_order: {order}`' for order in fitting)}.",
        )


def _number(
    name: str, evidence: Evidence, kind: str, decimal: str | None, typing: Typing
) -> ColumnType:
    if evidence.count("word"):
        raise stray(name, evidence, "numbers", "word")
    if units := sorted(evidence.values("units")):
        # A sum of money needs no sign, but 12 beside 12% or 12k means something else.
        scaled = evidence.count("measure") or units == ["%"]
        if len(units) > 1 or (scaled and evidence.count("unit") < evidence.count("number")):
            raise DataError(
                f"The numbers in the column {name!r} are not all in one unit: some have "
                f"{listing(units)}, such as {evidence.example('unit')}.",
                f"Write them in one unit, or {as_text(name)}.",
            )
        typing.notes.append(f"Read the numbers in {name} without their unit, {units[0]}.")
    gaps = bool(evidence.count("empty", "gap word"))
    awkward = ("gap word", "dressed", "plus", "code", "comma?", *DECIMAL_COMMA, *THOUSANDS_COMMA)
    plain = decimal != "," and not evidence.count(*awkward)
    fractions = evidence.count(*FRACTIONS, "comma?" if decimal == "," else "point?")
    whole = whole_type(evidence)
    if kind == "integer" and whole is None:
        raise stray(name, evidence, "64-bit whole numbers", "over 64 bits", "over int64")
    counts = kind == "numeric" and evidence.count("number") and not fractions
    if whole is not None and (kind == "integer" or counts):
        return ColumnType("integer", whole, gaps, plain and not fractions, decimal)
    return ColumnType("number", pa.float64(), gaps, plain, decimal)


def _date(name: str, evidence: Evidence, order: str | None, typing: Typing) -> ColumnType:
    offsets = evidence.values("offsets") or {NO_ZONE}
    if len(offsets) > 1 and name not in typing.wanted:
        typing.text_dates.append(name)
        return ColumnType("text")
    if len(offsets) > 1 and NO_ZONE in offsets:
        raise DataError(
            f"Some times in the column {name!r} have a time zone and some have none.",
            f"Give each a zone, or {as_text(name)}.",
        )
    zone = zone_name(*offsets) if len(offsets) == 1 else "UTC"
    unit = "ns" if evidence.count("nanoseconds") else "us"
    return ColumnType("date", pa.timestamp(unit, zone), order=order)


def _stored(name: str, evidence: Evidence) -> ColumnType:
    types = evidence.stored
    if not all(map(pa.types.is_dictionary, types)):
        types = [each.value_type if pa.types.is_dictionary(each) else each for each in types]
    try:
        schemas = [pa.schema({"column": each}) for each in types]
        arrow = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        raise _mixed_files(name, types) from None
    return ColumnType("stored", arrow, bool(evidence.count("empty")), levels=(*evidence.levels,))


def _mixed_files(name: str, types: list[Any]) -> DataError:
    return DataError(
        f"The files store the column {name!r} as different types: {listing(types)}.",
        "Write them again with one type.",
    )
