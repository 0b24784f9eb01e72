"""The one boundary to frames made in Python: Polars and Arrow go in, and the same comes out."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from narwhals.stable.v2.dependencies import is_into_dataframe, is_into_series
from pandas.api.types import infer_dtype
from scipy.sparse import issparse

from balanceflow.api.step import Step
from balanceflow.errors import DataError, RecipeError
from balanceflow.io.read.stored_types import from_intervals
from balanceflow.messages import Message, declaring
from balanceflow.names import find_column, listing
from balanceflow.runner.source_step import given_source
from balanceflow.table.columns import TEXT, type_of
from balanceflow.table.engine import Origin
from balanceflow.table.id_evidence import as_numbers
from balanceflow.table.storage import Cells, LocalCells, consolidated

_TYPES = ("number", "integer", "category", "date")
_NUMBERS_A_WORD = 10
"""With this many distinct numbers for each distinct word, a column is not plainly a category."""


def with_foreign_frames(value: Any) -> tuple[Any, Callable[[Any], Any]]:
    """A foreign frame or series as pandas, and the way back. Anything else stays as it is."""
    is_usual = isinstance(value, np.ndarray | pd.Series | pd.DataFrame) or issparse(value)
    if is_usual or not (is_into_series(value) or is_into_dataframe(value)):
        return value, lambda same: same
    if is_into_series(value):
        series = nw.from_native(value, series_only=True)
        frame, restore = with_foreign_frames(series.to_frame().to_native())
        name = frame.columns[0]
        return frame[name].rename(name or None), lambda column: restore(column.to_frame(name))[name]
    foreign = nw.from_native(value, eager_only=True)
    table, schema, library = foreign.to_arrow(), foreign.schema, foreign.implementation
    stored = {x.name: x.type for x in table.schema if not pa.types.is_interval(x.type)}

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


def as_table(value: Any) -> tuple[pd.DataFrame, Callable[[pd.DataFrame], Any]]:
    """Any kind of frame as pandas with distinct texts for names, and the way back."""
    frame, restore = with_foreign_frames(value)
    if not isinstance(frame, pd.DataFrame):
        raise DataError(
            f"The rows are a {type(value).__name__}, not a data frame.",
            "Pass a pandas, Polars or Arrow table with named columns. Collect a lazy one first.",
        )
    frame = frame.set_axis([str(name) for name in frame.columns], axis=1)
    if len(twice := frame.columns[frame.columns.duplicated()]):
        raise DataError(f"Two columns are named {twice[0]!r}.", "Rename one of them.")
    return consolidated(frame), restore


def frame_source(
    data: Any, types: Mapping[str, str] | None
) -> tuple[Step | None, Callable[[pd.DataFrame], Any] | None]:
    """The source step that gives `data`, and the way back to its kind of frame."""
    if data is None:
        if types:
            raise RecipeError("`types` is for `data`.", "For a file, give `types` to `load`.")
        return None, None
    frame, restore = as_table(data)
    # A named index holds ids or dates, which would otherwise be lost.
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = as_table(frame.reset_index(levels))[0] if levels else frame
    declared = {find_column(x, list(frame)): type for x, type in checked_types(types).items()}
    cells = LocalCells(frame)
    check_declared(cells, declared)
    refuse_words_among_numbers(cells, declared)
    unnamed = [at for at, name in enumerate(frame.index.names) if name is None]
    held = {f"index {at or ''}".strip(): frame.index.get_level_values(at) for at in unnamed}
    index = {x: as_numbers(pd.Series(level)) for x, level in held.items() if level.has_duplicates}
    origin = Origin(cells, declared, name_row="position {}".format, index=index)
    return given_source(origin), restore


def checked_types(types: Any) -> dict[str, str]:
    types = {} if types is None else types
    if not isinstance(types, Mapping) or not all(str(each) in _TYPES for each in types.values()):
        raise RecipeError(
            f"`types` cannot be {types!r}.",
            f"Give each column one of {', '.join(_TYPES)}, as in `types={{'zip': 'category'}}`.",
        )
    return {str(name): type for name, type in types.items()}


def _as_pandas(column: pa.ChunkedArray) -> pd.Series:
    """Whole numbers with a missing value must not pass through floats, which changes long ids."""
    kind, types = column.type, pa.types
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return pd.Series(pd.array(column.cast(pa.large_string()), TEXT))
    if types.is_dictionary(kind):
        values = pa.large_string() if types.is_string_view(kind.value_type) else kind.value_type
        return column.cast(pa.dictionary(pa.int32(), values, kind.ordered)).to_pandas()
    if types.is_interval(kind):
        return from_intervals(column).to_pandas()
    is_whole = types.is_integer(kind) or types.is_boolean(kind)
    if types.is_floating(kind) or types.is_timestamp(kind) or (is_whole and not column.null_count):
        return column.to_pandas()
    return column.to_pandas(types_mapper=pd.ArrowDtype)


def check_declared(cells: Cells, types: Mapping[str, str]) -> None:
    for name, type in types.items():
        if type not in ("number", "integer"):
            continue
        column = cells.column(name).dropna()
        if len(column) and type_of(column) not in ("number", "integer"):
            raise DataError(
                f"The column {name!r} is declared `{type}`, and holds {column.iloc[0]!r}.",
                "Convert it first, for example with `pandas.to_numeric`.",
            )
        if type == "integer" and type_of(column) == "number" and any(v % 1 for v in column):
            raise DataError(
                f"The column {name!r} is declared `integer`, and holds fractions.",
                "Declare it `number`, or round it first.",
            )


def refuse_words_among_numbers(cells: Cells, settled: Collection[str]) -> None:
    """Asks about the columns that a file would ask about, other than those `settled`."""
    for name, dtype in zip(cells.columns, cells.dtypes_of(cells.columns), strict=True):
        words = [] if name in settled or dtype.kind not in "OU" else _few_words(cells.column(name))
        if words:
            raise DataError(
                f"The column {name!r} holds numbers, and also {listing(map(repr, words), 5)}.",
                Message(
                    'If those mean a missing value, use `pandas.to_numeric(..., errors="coerce")`. '
                    "If the column holds codes, declare {type}.",
                    type=declaring(name, "category"),
                ),
            )


def _few_words(column: pd.Series) -> list[Any]:
    """Its words, where it holds far more numbers."""
    has_text = infer_dtype(column) in ("string", "mixed", "mixed-integer")
    if not has_text or type_of(column) == "other":
        return []
    values = pd.Series(column.dropna().unique(), dtype=object)
    words = values[pd.to_numeric(values, errors="coerce").isna()].tolist()
    return words if len(words) * _NUMBERS_A_WORD <= len(values) - len(words) else []
