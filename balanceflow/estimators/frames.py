"""The one boundary to frames made in Python: Polars and Arrow go in, and the same comes out."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd
import pyarrow as pa
from narwhals.stable.v2.dependencies import is_into_dataframe, is_into_series
from pandas.api.types import infer_dtype

from balanceflow.errors import DataError
from balanceflow.messages import Message, declaring
from balanceflow.names import listing
from balanceflow.table.columns import TEXT, type_of

_NUMBERS_A_WORD = 10
"""With this many distinct numbers for each distinct word, a column is not plainly a category."""


def is_foreign_frame(value: Any) -> bool:
    return is_into_dataframe(value) and not isinstance(value, pd.DataFrame)


def with_foreign_frames(value: Any) -> tuple[Any, Callable[[Any], Any]]:
    """A foreign frame or series as pandas, and the way back. Anything else stays as it is."""
    if is_into_series(value) and not isinstance(value, pd.Series):
        series = nw.from_native(value, series_only=True)
        frame, restore = with_foreign_frames(series.to_frame().to_native())
        name = frame.columns[0]
        return frame[name].rename(name or None), lambda column: restore(column.to_frame(name))[name]
    if not is_foreign_frame(value):
        return value, lambda same: same
    foreign = nw.from_native(value, eager_only=True)
    table, schema, library = foreign.to_arrow(), foreign.schema, foreign.implementation
    stored = {field.name: field.type for field in table.schema}

    def back(frame: pd.DataFrame) -> Any:
        columns = {name: pa.array(column, from_pandas=True) for name, column in frame.items()}
        same = [x for x in columns if x in stored and frame[x].dtype == dtypes[x]]
        columns |= {name: columns[name].cast(stored[name]) for name in same}
        made = nw.from_arrow(pa.table(columns), backend=library)
        # Arrow does not tell Polars' Enum from its Categorical.
        levels = [nw.col(x).cast(schema[x]) for x in same if schema[x] != made.schema[x]]
        return made.with_columns(levels).to_native() if levels else made.to_native()

    frame = pd.DataFrame({name: _as_pandas(table[name]) for name in table.column_names})
    dtypes = frame.dtypes
    return frame, back


def _as_pandas(column: pa.ChunkedArray) -> pd.Series:
    """Whole numbers with a missing value must not pass through floats, which changes long ids."""
    kind, types = column.type, pa.types
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return pd.Series(pd.array(column.cast(pa.large_string()), TEXT))
    if types.is_dictionary(kind):
        values = pa.large_string() if types.is_string_view(kind.value_type) else kind.value_type
        return column.cast(pa.dictionary(pa.int32(), values, kind.ordered)).to_pandas()
    is_whole = types.is_integer(kind) or types.is_boolean(kind)
    if types.is_floating(kind) or types.is_timestamp(kind) or (is_whole and not column.null_count):
        return column.to_pandas()
    return column.to_pandas(types_mapper=pd.ArrowDtype)


def check_types(frame: pd.DataFrame, types: Mapping[str, str], unused: Collection[str]) -> None:
    """Hold columns to their declared types, and ask about those that a file would ask about."""
    for name, dtype in frame.dtypes.items():
        if types.get(name) in ("number", "integer"):
            _check_numbers(frame[name].dropna(), types[name])
        elif dtype.kind in "OU" and name not in types and name not in unused:
            _refuse_words_among_numbers(frame[name])


def _check_numbers(column: pd.Series, type: str) -> None:
    if len(column) and type_of(column) not in ("number", "integer"):
        raise DataError(
            f"The column {column.name!r} is declared `{type}`, and holds {column.iloc[0]!r}.",
            "Convert it first, for example with `pandas.to_numeric`.",
        )
    if type == "integer" and type_of(column) == "number" and any(v % 1 for v in column):
        raise DataError(
            f"The column {column.name!r} is declared `integer`, and holds fractions.",
            "Declare it `number`, or round it first.",
        )


def _refuse_words_among_numbers(column: pd.Series) -> None:
    if (
        infer_dtype(column) not in ("string", "mixed", "mixed-integer")
        or type_of(column) == "other"
    ):
        return
    values = pd.Series(column.dropna().unique(), dtype=object)
    words = values[pd.to_numeric(values, errors="coerce").isna()]
    if 0 < len(words) * _NUMBERS_A_WORD <= len(values) - len(words):
        raise DataError(
            f"The column {column.name!r} holds numbers, and also {listing(map(repr, words), 5)}.",
            Message(
                'If those mean a missing value, use `pandas.to_numeric(..., errors="coerce")`. '
                "If the column holds codes, declare {type}.",
                type=declaring(str(column.name), "category"),
            ),
        )
