"""Turns one file's cells into a frame with the types that were decided for the whole table."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from balanceflow.errors import DataError
from balanceflow.io.as_text import kind_of
from balanceflow.io.infer.column_types import ColumnType, Typing
from balanceflow.io.infer.dates import moments
from balanceflow.io.infer.evidence import aligned, prepared
from balanceflow.io.infer.numerals import GAP_WORDS, NAMES, numerals
from balanceflow.io.options import ReadOptions
from balanceflow.io.raw_table import TEXT, RawTable, blanked, contiguous, mask, matches, shown


def convert(cells: RawTable, typing: Typing, options: ReadOptions) -> pd.DataFrame:
    own = aligned(list(typing.columns), cells.table.column_names, cells.place.source)
    cells = prepared(cells, options, {own[name]: kind for name, kind in typing.wanted.items()})
    columns = {}
    for name, how in typing.columns.items():
        try:
            columns[name] = _series(_typed(cells, own[name], how), how)
        except pa.ArrowInvalid as error:
            raise DataError(
                f"The column {name!r} of {cells.place.source} cannot be held as {how.arrow}: "
                f"{error}.",
                "Correct the cell, or give the column one type in every file.",
            ) from None
    return pd.DataFrame(columns, copy=False)


def _typed(cells: RawTable, name: str, how: ColumnType) -> pa.Array | pa.ChunkedArray:
    column = cells.table[name]
    if how.kind == "stored" and pa.types.is_dictionary(how.arrow):
        return column.cast(how.arrow.value_type)
    if how.kind == "stored" or how.plain or column.null_count == len(column):
        return column.cast(how.arrow)
    values = contiguous(column)

    def refuse(row: int, what: str) -> DataError:
        return DataError(
            f"The column {name!r} should hold {what}, "
            f"but has {shown(values[row].as_py())} ({cells.place(row)}).",
            "Correct the cell, or give the column another type in `types`.",
        )

    if how.kind == "category":
        return values
    if how.kind == "text":
        return blanked(values, mask(pc.equal(values, "?")))
    if how.kind == "date":
        found = moments(blanked(values, matches(values, GAP_WORDS)), declared=True)
        return found.timestamps(how.order or "dmy", how.arrow.unit, how.arrow.tz)
    if how.kind == "boolean":
        values = blanked(values, matches(values, GAP_WORDS))
        if (wrong := mask(values.is_valid()) & ~matches(values, "(?i:true|false|0|1)")).any():
            raise refuse(int(wrong.argmax()), "true or false")
        return values.cast(how.arrow)
    # Whatever is shaped like an IP address was found to be a number.
    numbers = numerals(values, ",")
    if name in cells.pointed:
        numbers.shapes[numbers.shaped("point?")] = NAMES.index("point")
    plain = numbers.plain(how.decimal or ".")
    return (_whole(plain, refuse) if how.kind == "integer" else plain).cast(how.arrow)


def _whole(plain: pa.Array, refuse: Callable[[int, str], DataError]) -> pa.Array:
    """12.0 and 1.2e1 as 12, with no float on the way."""
    others = mask(plain.is_valid()) & ~matches(plain, r"-?\d+")
    digits = []
    for row, cell in zip(others.nonzero()[0], plain.filter(others).to_pylist(), strict=True):
        number = Decimal(cell)
        if not number.is_finite() or number != number.to_integral_value():
            raise refuse(int(row), "whole numbers")
        digits.append(str(int(number)))
    return pc.replace_with_mask(plain, pa.array(others), pa.array(digits, TEXT))


def _series(column: pa.Array | pa.ChunkedArray, how: ColumnType) -> Any:
    arrow = column.type
    if pa.types.is_dictionary(how.arrow):
        levels = pa.array(how.levels, arrow).drop_null()
        codes = contiguous(pc.index_in(column, levels).fill_null(-1)).to_numpy()
        return pd.Categorical.from_codes(codes, pd.Index(levels.to_pandas()), how.arrow.ordered)
    kind = kind_of(arrow)
    if kind == "text":
        return pd.array(column.cast(TEXT), dtype="str")
    if pa.types.is_null(arrow):
        return column.cast(pa.float64()).to_pandas()
    if how.gaps and kind in ("integer", "boolean"):
        name = "boolean" if kind == "boolean" else str(arrow).replace("u", "U").replace("i", "I")
        return column.to_pandas(types_mapper={arrow: pd.api.types.pandas_dtype(name)}.get)
    if kind in ("integer", "number", "boolean") or (
        pa.types.is_timestamp(arrow) or pa.types.is_duration(arrow)
    ):
        # A copy, since arrays that share Arrow's memory are read-only.
        return column.to_pandas().copy()
    return pd.arrays.ArrowExtensionArray(column)
