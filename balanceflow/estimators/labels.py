"""Takes `y` in as one column, and gives labels back in the container that they came in."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from scipy import sparse
from sklearn.utils import _safe_indexing

from balanceflow.errors import DataError
from balanceflow.estimators.containers import for_pandas


def label_column(y: Any, X: Any, rows: int) -> pd.Series:
    if isinstance(y, np.ma.MaskedArray):
        raise DataError("y is a masked array.", "Drop the masked rows, and pass a plain array.")
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        column = y.iloc[:, 0]
    elif _is_matrix(y):
        column = pd.Series(_classes_of_one_hot(y))
    elif isinstance(y, pd.Series | pd.Index | ExtensionArray):
        column = pd.Series(y)
    else:
        column = _from_array(np.asarray(y, object if isinstance(y, list | tuple) else None), y)
    if len(column) != rows:
        raise DataError(
            f"X has {rows:,} rows, and y has {len(column):,} labels.",
            "Give one label for each row.",
        )
    if isinstance(X, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame):
        _refuse_other_order(X.index, y.index)
    return column.reset_index(drop=True)


def weight_column(sample_weight: Any, rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(rows)
    weights = np.asarray(sample_weight)
    if weights.shape != (rows,) or weights.dtype.kind not in "biuf":
        raise DataError(
            f"X has {rows:,} rows, and `sample_weight` is {weights.dtype}, {weights.shape}.",
            "Give one number for each row.",
        )
    return weights.astype(np.float64)


def _is_matrix(y: Any) -> bool:
    shape = getattr(y, "shape", None) or np.asarray(y, object).shape
    return len(shape) == 2 and shape[1] > 1


def _classes_of_one_hot(y: Any) -> np.ndarray:
    flags = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if not ((flags == 0) | (flags == 1)).all() or (flags.sum(axis=1) != 1).any():
        raise DataError(
            f"y has {flags.shape[1]} columns and is not one-hot. Multi-label and multi-output "
            "targets are not supported.",
            "Resample for one target at a time, or make each combination of labels a class.",
        )
    return np.asarray(flags.argmax(axis=1))


def restore_labels(column: pd.Series, y: Any) -> Any:
    if _is_matrix(y):
        rows = np.unique(_classes_of_one_hot(y), return_index=True)
        taken = _safe_indexing(y, rows[1][np.searchsorted(rows[0], column)])
        return taken.reset_index(drop=True) if isinstance(y, pd.DataFrame) else taken
    if isinstance(y, pd.DataFrame):
        return column.to_frame().set_axis(y.columns, axis=1)
    if isinstance(y, pd.Series):
        column.name = y.name
        return column
    if isinstance(y, pd.Index):
        return pd.Index(column.array, dtype=column.dtype, name=y.name)
    if isinstance(y, ExtensionArray):
        return column.array.copy()
    shape = (-1, 1) if np.ndim(y) == 2 else (-1,)
    if isinstance(y, list | tuple):
        return column.to_numpy().reshape(shape).tolist()
    return column.to_numpy().astype(np.asarray(y).dtype).reshape(shape)


def _from_array(array: np.ndarray, y: Any) -> pd.Series:
    if array.ndim == 0:
        given = repr(y) if y is None or isinstance(y, str) else f"a {type(y).__name__}"
        raise DataError(
            f"y must hold a label for each row, and it is {given}.",
            "Pass the labels as an array, a list or a Series.",
        )
    if array.shape[1:] not in ((), (1,)):
        raise DataError(
            f"y must be one column of labels, and it has the shape {array.shape}.",
            "Pass one label for each row, or a one-hot matrix.",
        )
    labels = for_pandas(array.reshape(len(array)))
    return pd.Series(labels, dtype=labels.dtype)


def _refuse_other_order(rows: pd.Index, labels: pd.Index) -> None:
    """scikit-learn would pair these by position and pandas by index; one of them is wrong."""
    if rows.equals(labels) or rows.nlevels != labels.nlevels:
        return
    codes, _ = pd.factorize(rows.to_flat_index().append(labels.to_flat_index()))
    ours, theirs = np.split(codes, 2)
    if (ours != theirs).any() and (np.sort(ours) == np.sort(theirs)).all():
        raise DataError(
            "X and y have the same index in different orders, so it is unclear which label "
            "belongs to which row.",
            "Pass `y.loc[X.index]` to pair them by index, or `y.to_numpy()` to pair by position.",
        )
