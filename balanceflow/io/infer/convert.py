"""Turns one file's cells into a frame with the types that were decided for the whole table."""

from __future__ import annotations

from collections import defaultdict
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from balanceflow.errors import DataError
from balanceflow.io.as_text import kind_of
from balanceflow.io.infer.column_types import ColumnType, Typing
from balanceflow.io.infer.dates import moments
from balanceflow.io.infer.evidence import aligned, prepared
from balanceflow.io.infer.numerals import GAP_WORDS, Trait, numerals
from balanceflow.io.options import ReadOptions
from balanceflow.io.raw_table import TEXT, RawTable, blanked, contiguous, in_blocks, mask, matches
from balanceflow.names import fold_level, listing


def convert(cells: RawTable, typing: Typing, options: ReadOptions) -> pd.DataFrame:
    own = aligned(list(typing.columns), cells.table.column_names, cells.place.source)
    raw, _, pointed = prepared(cells, options, {own[x]: how for x, how in typing.wanted.items()})
    alike: dict[tuple[ColumnType, bool, str], dict[str, pa.Array]] = defaultdict(dict)
    for name, how in typing.columns.items():
        # Numbers are read together. Any other column may fail alone, and must then be named.
        alone = "" if how.kind == "number" or how.plain else name
        alike[how, own[name] in pointed, alone][name] = raw[own[name]]
    columns: dict[str, Any] = dict.fromkeys(typing.columns)
    for (how, has_points, _), block in alike.items():
        try:
            if how.kind != "stored":
                in_blocks(partial(_typed, how, has_points), block)
            columns |= {name: _array(column, how) for name, column in block.items()}
        except pa.ArrowInvalid as error:
            raise DataError(
                f"The column {listing(map(repr, block))} of {cells.place.source} cannot be held "
                f"as {how.arrow}: {error}.",
                "Correct the cell, or give the column one type in every file.",
            ) from None
    return pd.DataFrame(columns, copy=False)


def _typed(how: ColumnType, pointed: bool, cells: pa.Array) -> pa.Array:
    arrow = how.arrow
    if how.kind == "category" or how.plain or cells.null_count == len(cells):
        return cells.cast(arrow)
    if how.kind == "text":
        return blanked(cells, mask(pc.equal(cells, "?")))
    if how.kind in ("date", "boolean"):
        cells = blanked(cells, matches(cells, GAP_WORDS))
        if how.kind == "boolean":
            return cells.cast(arrow)
        dates = moments(cells, declared=True, last_year=how.last_year)
        return dates.timestamps(how.date_order or "dmy", arrow.unit, arrow.tz)
    found = numerals(cells, declared=True)
    plain = found.plain((how.decimal == ",") & ~(found.has(Trait.POINT_OR_THOUSANDS) & pointed))
    if how.shift or (how.kind == "integer" and not matches(plain.drop_null(), r"-?\d+").all()):
        # With no float on the way, 0.837 is 83.7% and 1.2e1 is 12 exactly.
        exact = (x and Decimal(x).scaleb(how.shift).normalize() for x in plain.to_pylist())
        plain = pa.array([None if x is None else f"{x:f}" for x in exact], TEXT)
    return plain.cast(arrow)


def _respelt(cells: pa.Array, how: ColumnType) -> pa.Array:
    if not how.levels:
        return cells
    usual = {fold_level(level): level for level in how.levels}
    coded = contiguous(cells).dictionary_encode()
    levels = [usual.get(fold_level(level), level) for level in coded.dictionary.to_pylist()]
    return pa.array(levels, cells.type).take(coded.indices)


def _array(column: pa.Array, how: ColumnType) -> Any:
    arrow = how.arrow.value_type if pa.types.is_dictionary(how.arrow) else how.arrow
    column = _respelt(column.cast(arrow) if how.kind == "stored" else column, how)
    if pa.types.is_dictionary(how.arrow):
        levels = _respelt(pa.array(how.categories, arrow).drop_null(), how).unique()
        codes = pc.index_in(column, levels).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, pd.Index(levels.to_pandas()), how.arrow.ordered)
    kind = kind_of(arrow) if how.kind == "stored" else how.kind
    if how.nullable and kind in ("integer", "boolean"):
        name = "boolean" if kind == "boolean" else str(arrow).replace("u", "U").replace("i", "I")
        return column.to_pandas(types_mapper={arrow: pd.api.types.pandas_dtype(name)}.get)
    if kind in ("integer", "number", "boolean"):
        return contiguous(column).to_numpy(zero_copy_only=False, writable=True)
    if kind in ("text", "category"):
        return pd.array(column.cast(TEXT), pd.StringDtype("pyarrow", np.nan))
    if pa.types.is_null(arrow):
        return np.full(len(column), np.nan)
    if pa.types.is_timestamp(arrow) or pa.types.is_duration(arrow):
        # A copy, since arrays that share Arrow's memory are read-only.
        return column.to_pandas().copy()
    return pd.arrays.ArrowExtensionArray(column)
