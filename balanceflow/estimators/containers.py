"""Takes `X` in as named columns, and gives rows back in the container that it came in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from balanceflow import memory
from balanceflow.errors import DataError
from balanceflow.names import find_column

_DENSE_COPIES = 8
"""The cells and their points, as many new rows, the grown table, and the way back to sparse."""


class Container(ABC):
    shape: tuple[int, int]
    may_hold_ids = False

    def find(self, name: str, role: str = "column") -> str:
        """The column that the user means. Without names, a column goes by its position."""
        if self.has(name):
            return name
        raise DataError(
            f"The {role} {name!r} is not in X.",
            f"Its columns have no names: give a position from 0 to {self.shape[1] - 1}.",
        )

    def has(self, name: str) -> bool:
        return name.isdecimal() and name == str(int(name)) and int(name) < self.shape[1]

    @abstractmethod
    def frame(self, named: Sequence[str], only_named: bool) -> pd.DataFrame:
        """The `named` columns and, unless `only_named`, every other that can matter."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> Any:
        """These rows of the input itself."""

    @abstractmethod
    def restore(self, parts: list[pd.DataFrame], sources: np.ndarray, is_new: np.ndarray) -> Any:
        """The resampled rows, given in `parts`. Those not new are the input's at `sources`."""


def container_of(X: Any) -> Container:
    if isinstance(X, pd.DataFrame):
        return PandasFrame(X)
    if isinstance(X, np.ma.MaskedArray):
        raise DataError("X is a masked array.", "Pass `X.filled(np.nan)`: NaN is a missing value.")
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        raise DataError("X is a structured array.", "Pass `pandas.DataFrame(X)`.")
    is_list = isinstance(X, list | tuple)
    array = X if sparse.issparse(X) else np.asarray(X, dtype=object if is_list else None)
    if array.ndim != 2:
        raise DataError(
            f"X must have rows and columns, and this {type(X).__name__} has the shape "
            f"{array.shape}.",
            "Images and sequences have no columns to blend. To pick whole samples, run "
            "`random_over` or `random_under` on `np.arange(len(y))[:, None]` and index X with that."
            if array.ndim > 2
            else "Give every row the same number of cells. For one feature, pass a one-column "
            "frame or `np.reshape(X, (-1, 1))`.",
        )
    return Sparse(X) if sparse.issparse(X) else Lists(array) if is_list else Array(array)


def distinct(name: str, taken: Any) -> str:
    """`name`, or `name.1`, `name.2` and so on, as pandas spells a repeated header."""
    spelling, repeat = name, 0
    while taken(spelling):
        repeat += 1
        spelling = f"{name}.{repeat}"
    return spelling


class PandasFrame(Container):
    may_hold_ids = True

    def __init__(self, X: pd.DataFrame) -> None:
        self._X, self.shape = X, X.shape
        self._names: dict[str, None] = {}
        written = set(map(str, X.columns))
        for name in map(str, X.columns):
            if name in self._names:
                name = distinct(name, lambda each: each in written or each in self._names)
            self._names[name] = None

    def find(self, name: str, role: str = "column") -> str:
        return find_column(name, list(self._names), role)

    def has(self, name: str) -> bool:
        return name in self._names

    def frame(self, named: Sequence[str], only_named: bool) -> pd.DataFrame:
        frame = self._X.set_axis(list(self._names), axis=1).reset_index(drop=True)
        if only_named:
            frame = frame[list(named)]
        return frame.astype(
            {name: frame[name].to_numpy().dtype for name in _sparse_columns(frame.dtypes.items())}
        )

    def take(self, rows: np.ndarray) -> pd.DataFrame:
        return self._X.take(rows).reset_index(drop=True)

    def restore(
        self, parts: list[pd.DataFrame], sources: np.ndarray, is_new: np.ndarray
    ) -> pd.DataFrame:
        dtypes = _sparse_columns(zip(self._names, self._X.dtypes, strict=True))
        return pd.concat(parts, ignore_index=True).astype(dtypes).set_axis(self._X.columns, axis=1)


def _sparse_columns(dtypes: Iterable[tuple[Any, Any]]) -> dict[str, pd.SparseDtype]:
    return {name: dtype for name, dtype in dtypes if isinstance(dtype, pd.SparseDtype)}


class Array(Container):
    def __init__(self, X: np.ndarray) -> None:
        self._X, self.shape = X, (X.shape[0], X.shape[1])
        self.may_hold_ids = X.dtype.kind in "OUST"

    def frame(self, named: Sequence[str], only_named: bool) -> pd.DataFrame:
        names = list(named) if only_named else [str(each) for each in range(self.shape[1])]
        cells = for_pandas(self._X[:, list(map(int, named))] if only_named else self._X)
        return pd.DataFrame(cells, columns=names, dtype=cells.dtype, copy=False)

    def take(self, rows: np.ndarray) -> Any:
        return self._X.take(rows, axis=0)

    def restore(self, parts: list[pd.DataFrame], sources: np.ndarray, is_new: np.ndarray) -> Any:
        rows = self._X.take(sources, axis=0)
        rows[is_new] = pd.concat(parts)[is_new].to_numpy()
        return rows


def for_pandas(array: np.ndarray) -> np.ndarray:
    """The same values in a dtype that pandas can hash."""
    if array.dtype.kind in "UST":
        return array.astype(object)
    if array.dtype.kind == "f" and array.dtype.itemsize not in (4, 8):
        return array.astype(np.float64)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


class Lists(Array):
    def take(self, rows: np.ndarray) -> Any:
        return super().take(rows).tolist()

    def restore(self, parts: list[pd.DataFrame], sources: np.ndarray, is_new: np.ndarray) -> Any:
        return super().restore(parts, sources, is_new).tolist()


class Sparse(Container):
    def __init__(self, X: Any) -> None:
        self._X, self.shape = X, X.shape

    @cached_property
    def _by_row(self) -> Any:
        return self._X.tocsr()

    def frame(self, named: Sequence[str], only_named: bool) -> pd.DataFrame:
        X, columns = self._by_row, np.array(list(map(int, named)), np.int64)
        if not only_named:
            # A column of zeros adds no distance, and stays zero in every new row.
            used = pd.unique(X.indices[X.data != 0])
            columns = np.append(columns, used if len(used) else np.arange(min(self.shape[1], 1)))
        columns = np.sort(pd.unique(columns))
        memory.require(
            self.shape[0] * len(columns) * 8 * _DENSE_COPIES,
            f"These steps need X dense, and its {self.shape[0]:,} rows by {len(columns):,} "
            "columns in use",
            "Reduce the columns first, for example with TruncatedSVD, or use `random_under` "
            "or `random_over`, which leave X sparse.",
        )
        # SciPy's own column indexing takes memory for every column, used or not.
        entries = X.tocoo()
        place = pd.Index(columns).get_indexer(entries.col)
        found = (entries.data[place >= 0], (entries.row[place >= 0], place[place >= 0]))
        cells = sparse.coo_array(found, shape=(self.shape[0], len(columns))).toarray(order="F")
        return pd.DataFrame(for_pandas(cells), columns=list(map(str, columns)), copy=False)

    def take(self, rows: np.ndarray) -> Any:
        entries = int(np.diff(self._by_row.indptr)[rows].sum())
        memory.require(entries * 32, f"A matrix of {entries:,} entries", "Ask for fewer rows.")
        return self._by_row[rows].asformat(self._X.format)

    def restore(self, parts: list[pd.DataFrame], sources: np.ndarray, is_new: np.ndarray) -> Any:
        marks = np.split(is_new, np.cumsum([len(part) for part in parts[:-1]], dtype=int))
        blocks = [
            sparse.csr_array((part if mark.all() else part[mark]).to_numpy(self._X.dtype))
            for part, mark in zip(parts, marks, strict=True)
        ]
        new = sparse.vstack(blocks, format="csr")
        columns = np.array(list(map(int, parts[0].columns)), self._by_row.indices.dtype)
        shape = (new.shape[0], self.shape[1])
        new = type(self._by_row)((new.data, columns[new.indices], new.indptr), shape=shape)
        rows = np.where(is_new, self.shape[0] + np.cumsum(is_new) - 1, sources)
        return sparse.vstack([self._by_row, new], format="csr")[rows].asformat(self._X.format)
