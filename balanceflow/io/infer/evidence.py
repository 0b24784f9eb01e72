"""Gathers what the cells say about each column's type, in a form that adds up across files.

A table is typed in three moves: `survey` each file, `decide` once, `convert` each file.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from balanceflow.errors import DataError
from balanceflow.io.as_text import kind_of, spelt
from balanceflow.io.infer.dates import ORDERS, moments
from balanceflow.io.infer.numerals import GAP_WORDS, NAMES, numerals
from balanceflow.io.options import ReadOptions
from balanceflow.io.raw_table import (
    TEXT,
    RawTable,
    blanked,
    contiguous,
    mask,
    matches,
    shown,
    trimmed,
)
from balanceflow.names import listing, match_column

FEW = 12
"""Up to this many distinct values could be the levels of a category."""

# Unlike None or -, these are seldom meant as a level.
_NO_LABEL = r"(?i:n/a|n\.a\.?|null|<na>|\\n|#.+)|NaN|nan"
_VERSION = r"\d{1,3}(?:\.[12]?\d)?"

Like = Mapping[str, Mapping[str, Any]]


class Example(NamedTuple):
    cell: str
    place: str

    def __str__(self) -> str:
        return f"{shown(self.cell)} ({self.place})"


@dataclass
class Evidence:
    """Of one column. Sets stop growing just past `FEW`."""

    stored: list[pa.DataType] = field(default_factory=list)
    """The types that the files give it, if they do."""
    levels: list[Any] = field(default_factory=list)
    """The categories that they store."""
    counts: Counter[str] = field(default_factory=Counter)
    """RawTable with each trait."""
    first: dict[str, Example] = field(default_factory=dict)
    distinct: dict[str, set[Any]] = field(default_factory=dict)

    def add(self, other: Evidence) -> None:
        self.stored = list(dict.fromkeys(self.stored + other.stored))
        self.levels = list(dict.fromkeys(self.levels + other.levels))
        self.counts.update(other.counts)
        self.first = other.first | self.first
        for name, values in other.distinct.items():
            self.distinct[name] = set(sorted(self.values(name) | values)[: FEW + 1])

    def count(self, *traits: str) -> int:
        return sum(self.counts[trait] for trait in traits)

    def example(self, *traits: str) -> Example:
        return next(self.first[trait] for trait in traits if trait in self.first)

    def values(self, name: str) -> set[Any]:
        return self.distinct.get(name, set())


@dataclass
class Survey:
    source: str
    rows: int
    columns: dict[str, Evidence]
    semicolons: bool
    notes: list[str]


def survey(cells: RawTable, options: ReadOptions, like: Like | None = None) -> Survey:
    wanted = wanted_kinds(cells.table.column_names, options, like)
    cells = prepared(cells, options, wanted)
    columns = {
        name: _read(cells, name, wanted.get(name), options.decimal)
        if name in cells.untyped
        else _stored(cells.table[name])
        for name in cells.table.column_names
    }
    return Survey(cells.place.source, len(cells.table), columns, cells.semicolons, cells.notes)


def merge(surveys: Iterable[Survey]) -> Survey:
    """The survey of all the files, given in order. The first names and orders the columns."""
    each = list(surveys)
    whole = Survey(each[0].source, 0, {name: Evidence() for name in each[0].columns}, False, [])
    for one in each:
        for name, own in aligned(list(whole.columns), list(one.columns), one.source).items():
            whole.columns[name].add(one.columns[own])
        whole.rows += one.rows
        whole.semicolons |= one.semicolons
        whole.notes += one.notes
    if len(whole.notes) > FEW:
        whole.notes[FEW:] = [f"There are {len(whole.notes) - FEW:,} more such notes."]
    return whole


def aligned(names: Sequence[str], own: Sequence[str], source: str) -> dict[str, str]:
    """What one file calls each of the table's columns."""
    if set(names) == set(own):
        return {name: name for name in names}
    found = {name: match for name in names if (match := match_column(name, own)) is not None}
    lacks = [name for name in names if name not in found]
    extra = [name for name in own if name not in found.values()]
    if lacks or extra or len(names) != len(own):
        differences = [f"lacks {listing(lacks)}"] * bool(lacks)
        differences += [f"also has {listing(extra)}"] * bool(extra)
        raise DataError(
            f"{source} has other columns than the first file: it {' and '.join(differences)}.",
            "Give the files the same columns, or choose like files with a glob.",
        )
    return found


def wanted_kinds(names: Sequence[str], options: ReadOptions, like: Like | None) -> dict[str, str]:
    asked = {name: how["kind"] for name, how in (like or {}).items()} | dict(options.types or {})
    return {
        column: kind
        for name, kind in asked.items()
        if (column := match_column(name, names)) is not None and kind != "other"
    }


def prepared(cells: RawTable, options: ReadOptions, wanted: Mapping[str, str]) -> RawTable:
    """With the recipe's gaps made null, and stored types that it overrules taken back to text."""
    untyped, pointed, columns = set(cells.untyped), set(cells.pointed), {}
    gaps = [gap.strip() for gap in options.missing or ()]
    for name in cells.table.column_names:
        column = cells.table[name]
        stored = kind_of(column.type)
        if name not in untyped and not _satisfies(stored, wanted.get(name)):
            column = trimmed(spelt(column))
            untyped.add(name)
            pointed |= {name} if stored != "text" else set()
        if gaps and not pa.types.is_nested(column.type):
            column = pa.chunked_array([_without(contiguous(column), gaps, name in untyped)])
        columns[name] = column
    return replace(cells, table=pa.table(columns), untyped=untyped, pointed=pointed)


def _satisfies(stored: str, wanted: str | None) -> bool:
    loose = {None, "category", stored}
    return wanted in loose or (wanted == "numeric" and stored in ("integer", "number", "decimal"))


def _without(column: pa.Array, gaps: list[str], untyped: bool) -> pa.Array:
    cells = column if untyped else trimmed(spelt(column))
    # -999 also stands for -999.0.
    figures = [gap for gap in gaps if gap.removeprefix("-").isdigit()]
    spellings = gaps + [gap + mark + "0" * n for gap in figures for mark in ".," for n in (1, 2)]
    return blanked(column, mask(pc.is_in(cells, pa.array(spellings, TEXT))))


def _stored(column: pa.ChunkedArray) -> Evidence:
    evidence = Evidence([column.type], counts=Counter(empty=column.null_count))
    if pa.types.is_dictionary(column.type):
        levels = (level for chunk in column.chunks for level in chunk.dictionary.to_pylist())
        evidence.levels = list(dict.fromkeys(levels))
    return evidence


class _Tally:
    """Counts a column's cells by trait, looking at a repeated value once."""

    def __init__(self, cells: RawTable, name: str) -> None:
        self.column = contiguous(cells.table[name])
        self.place = cells.place
        self.evidence = Evidence(counts=Counter(empty=self.column.null_count))
        self.values = self.column.drop_null()
        self.evidence.counts["filled"] = len(self.values)
        self.weights = np.ones(len(self.values), np.int64)
        if len(self.values[:2000].unique()) < 1000:
            counted = self.values.value_counts()
            self.values, self.weights = counted.field(0), counted.field(1).to_numpy()

    def count(self, trait: str, where: np.ndarray) -> None:
        if where.any():
            cell = self.values[int(where.argmax())]
            row = pc.index(self.column, cell).as_py()
            self.evidence.counts[trait] += int(self.weights[where].sum())
            self.evidence.first.setdefault(trait, Example(cell.as_py(), self.place(row)))

    def collect(self, name: str, values: pa.Array) -> None:
        some = values[:200].unique()
        distinct = some if len(some) > FEW else values.unique()
        self.evidence.distinct[name] = set(distinct[: FEW + 1].to_pylist())

    def keep(self, where: np.ndarray) -> None:
        self.values, self.weights = self.values.filter(where), self.weights[where]


def _read(cells: RawTable, name: str, wanted: str | None, decimal: str | None) -> Evidence:
    tally = _Tally(cells, name)
    if wanted in ("category", "text"):
        return tally.evidence
    if wanted != "date":
        _count_numbers(tally, name in cells.pointed, wanted is not None, decimal)
    if len(tally.values):
        gaps = matches(tally.values, GAP_WORDS)
        tally.count("gap word", gaps)
        for spelling in ("?", "NA"):
            tally.count(spelling, mask(pc.equal(tally.values, spelling)))
        if gaps.any():
            tally.count("no label", gaps & matches(tally.values, _NO_LABEL))
        tally.keep(~gaps)
        tally.count("word", np.ones(len(tally.values), bool))
        tally.collect("words", tally.values)
        _count_dates(tally, wanted == "date")
    return tally.evidence


def _count_numbers(tally: _Tally, pointed: bool, declared: bool, decimal: str | None) -> None:
    found = numerals(tally.values, decimal)
    if pointed:
        found.shapes[found.shaped("point?")] = NAMES.index("point")
    if found.units.null_count < len(found.units):
        measures = (found.shapes >= 0) & ~matches(found.units, r".*\p{Sc}|%")
        measures &= mask(found.units.is_valid())
        tally.count("measure", measures)
        tally.collect("measures", found.units.filter(measures))
        if not declared:
            found.shapes[measures] = -1
        with_unit = (found.shapes >= 0) & mask(found.units.is_valid())
        tally.count("unit", with_unit)
        tally.collect("units", found.units.filter(with_unit))
    numbers = found.shapes >= 0
    tally.count("number", numbers)
    for shape in np.flatnonzero(np.bincount(found.shapes[numbers])):
        tally.count(NAMES[shape], found.shapes == shape)
    if found.bare is not tally.values:
        tally.count("dressed", numbers & ~mask(pc.equal(found.bare, tally.values)))
    tally.count("negative", numbers & mask(pc.starts_with(found.bare, "-")))
    tally.collect("numbers", tally.values.filter(numbers))
    _count_long(tally, found.bare, numbers)
    if numbers.any() and matches(tally.values[:50].filter(numbers[:50]), _VERSION).all():
        tally.count("version", matches(tally.values, _VERSION))
        tally.count("3.9", matches(tally.values, r"\d+\.[1-9]"))
        tally.count("3.10", matches(tally.values, r"\d+\.[12]0"))
    tally.keep(~numbers)


def _count_long(tally: _Tally, bare: pa.Array, numbers: np.ndarray) -> None:
    """Whole numbers with more digits than a float, or a 64-bit integer, holds."""
    long = numbers & (pc.binary_length(bare).fill_null(0).to_numpy() > 15)
    # Few floats lack a point in their first places, and this test is much faster than a pattern.
    point = pc.find_substring(bare, ".").fill_null(0).to_numpy()
    long &= (point < 0) | (point > 16)
    long[long] = matches(bare.filter(long), r"[+-]?\d[\d,]{15,}(?:\.0+)?")
    tally.count("long", long)
    digits = [cell.partition(".")[0].replace(",", "") for cell in bare.filter(long).to_pylist()]
    sizes = [int(cell[:40]) for cell in digits]
    for trait, flags in {
        "over int64": [size >= 2**63 for size in sizes],
        "over 64 bits": [not -(2**63) <= size < 2**64 for size in sizes],
    }.items():
        where = long.copy()
        where[long] = flags
        tally.count(trait, where)


def _count_dates(tally: _Tally, declared: bool) -> None:
    found = moments(tally.values, declared)
    valid = {order: ~np.isnat(found.days[order]) for order in ORDERS}
    dates = np.logical_or.reduce(list(valid.values()))
    tally.count("date", dates)
    tally.count("no date", ~dates)
    if not dates.any():
        return
    for order, other in zip(ORDERS, (*ORDERS[1:], ORDERS[0]), strict=True):
        tally.count(f"not {order}", dates & ~valid[order])
        differ = valid[order] & valid[other] & (found.days[order] != found.days[other])
        tally.count(" or ".join(sorted((order, other))), differ)
    tally.count("nanoseconds", dates & (found.nanoseconds % 1000 != 0))
    tally.collect("offsets", pa.array(found.offsets[dates]))
