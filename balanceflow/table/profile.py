"""What the real training rows say about each feature, and the distance that follows from it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from balanceflow.neighbors import Points, unit_for
from balanceflow.table.columns import (
    MISSING,
    ColumnType,
    decimal_places,
    floats,
    mean_and_spread,
)
from balanceflow.table.roles import Roles
from balanceflow.table.storage import Cells

_EXACT_IN_A_FLOAT = 2**53
_UNSEEN = -2


@dataclass(frozen=True)
class Number:
    """A column that varies. All its figures are measured from `offset`."""

    low: float
    high: float
    mean: float
    spread: float
    whole: bool
    two_valued: bool
    offset: int = 0
    """Not 0 only for whole numbers so long that a float would lose their last digits."""
    places: int | None = None
    """For a column of decimals, its digits after the point."""

    def read(self, column: pd.Series) -> np.ndarray:
        return _measured_from(self.offset, column)

    def filled(self, column: pd.Series) -> np.ndarray:
        values = self.read(column)
        known = np.isfinite(values)
        return values if known.all() else np.where(known, values, self.mean)


@dataclass(frozen=True)
class Levels:
    """A category that varies."""

    values: pd.Index

    def codes(self, column: pd.Series) -> np.ndarray:
        codes, values = pd.factorize(column)
        found = self.values.get_indexer(values.astype(object))
        return np.append(np.where(found < 0, _UNSEEN, found), [MISSING])[codes]


@dataclass(frozen=True)
class Profile:
    """Constant columns are left out: they add no distance, and a copy of them is exact."""

    numbers: Mapping[str, Number]
    categories: Mapping[str, Levels]
    raw: bool

    @cached_property
    def blended(self) -> dict[str, Number]:
        return {name: each for name, each in self.numbers.items() if not each.two_valued}

    @property
    def two_valued(self) -> dict[str, Number]:
        return {name: each for name, each in self.numbers.items() if each.two_valued}

    def divisor(self, number: Number) -> float:
        return 1.0 if self.raw else number.spread

    def level_codes(self, frame: pd.DataFrame, two_valued: bool = True) -> dict[str, np.ndarray]:
        codes = {name: levels.codes(frame[name]) for name, levels in self.categories.items()}
        for name, number in self.two_valued.items() if two_valued else ():
            values = number.read(frame[name])
            codes[name] = np.where(np.isfinite(values), values == number.high, MISSING)
        return codes

    def points(self, frame: pd.DataFrame) -> Points:
        """Each row's place under the one distance that all samplers share."""
        measured = self.numbers if self.raw else self.blended
        columns = [number.read(frame[name]) for name, number in measured.items()]
        numbers = side_by_side(columns, len(frame), np.float64)
        if not (known := np.isfinite(numbers)).all():
            np.copyto(numbers, [number.mean for number in measured.values()], where=~known)
        codes = list(self.level_codes(frame, two_valued=not self.raw).values())
        figures = [(each.low, each.high, self.divisor(each)) for each in measured.values()]
        low, high, scale = np.array(figures, dtype=np.float64).reshape(-1, 3).T.copy()
        return Points(
            numbers, scale, side_by_side(codes, len(frame), np.int32), unit_for(low, high, scale)
        )


def profile_of(cells: Cells, roles: Roles, raw: bool) -> Profile:
    summaries = cells.summarise(
        {
            name: partial(_describe, type=roles.types[name], declared=name in roles.declared)
            for name in roles.features
        }
    )
    return Profile(
        {name: each for name, each in summaries.items() if isinstance(each, Number)},
        {name: each for name, each in summaries.items() if isinstance(each, Levels)},
        raw,
    )


def side_by_side(columns: list[np.ndarray], rows: int, dtype: type) -> np.ndarray:
    return fill_columns(np.empty((rows, len(columns)), dtype), columns)


def fill_columns(matrix: np.ndarray, columns: list[np.ndarray]) -> np.ndarray:
    # Filling a stretch of rows at a time keeps the strided writes in cache.
    for start in range(0, len(matrix), 4096):
        for index, column in enumerate(columns):
            matrix[start : start + 4096, index] = column[start : start + 4096]
    return matrix


def _describe(column: pd.Series, type: ColumnType, declared: bool) -> Number | Levels | None:
    if type == "category":
        codes, values = pd.factorize(column)
        if len(values) + (codes == MISSING).any() < 2:
            return None
        return Levels(values.astype(object))
    return _describe_number(column, type, declared)


def _describe_number(column: pd.Series, type: ColumnType, declared: bool) -> Number | None:
    offset, values = 0, np.ascontiguousarray(floats(column))
    is_integer = type == "integer" or column.dtype.kind in "iu"
    if is_integer and column.dtype.kind != "f" and (np.abs(values) >= _EXACT_IN_A_FLOAT).any():
        offset = int(column.dropna().min())
        values = _measured_from(offset, column)
    known = np.isfinite(values)
    has_missing = not known.all()
    values = values[known] if has_missing else values
    if not len(values) or (low := values.min()) == (high := values.max()):
        return None
    # pandas stores whole numbers with missing values as floats.
    whole = is_integer or (has_missing and not declared and (values == np.rint(values)).all())
    two_valued = all(((v == low) | (v == high)).all() for v in (values[:100], values))
    mean, spread = mean_and_spread(values)
    places = _places(column)
    return Number(float(low), float(high), mean, spread, bool(whole), two_valued, offset, places)


def _places(column: pd.Series) -> int | None:
    if column.dtype != object or infer_dtype(column, skipna=True) != "decimal":
        return decimal_places(column)
    return max(-value.as_tuple().exponent for value in column.dropna() if value.is_finite())


def _measured_from(offset: int, column: pd.Series) -> np.ndarray:
    if not offset:
        return floats(column)
    exact = column.to_numpy(dtype=object, na_value=offset) - offset
    return np.where(column.isna(), np.nan, exact.astype(np.float64))
