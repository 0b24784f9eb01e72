"""Support vectors, found without showing the SVM most rows of a large class."""

from __future__ import annotations

from typing import Any

import balanceflow as bf
from balanceflow import lazy_numpy as np

# Below this many rows, or above this rare share, one fit on everything is as quick.
FEW_ROWS = 8000
_RARE_SHARE = 0.06


def support_vectors(data: bf.Data, c: float) -> np.ndarray:
    """The rows that support a radial SVM fitted to all the rows.

    Rows outside the margin do not shape the solution. So fit a few rows, add those that the fit
    leaves inside the margin, and repeat until there are none.
    """
    from sklearn.svm import SVC

    rows = data.rows()
    if len(data.counts) < 2:
        return rows[:0]
    matrix, y = data.matrix(rows), data.y[rows]
    spread = matrix.var() * matrix.shape[1]
    svm = SVC(C=c, gamma=1 / spread if spread else 1.0, cache_size=1000)

    shown = y != np.bincount(y).argmax()
    if len(data.counts) == 2 and len(rows) >= FEW_ROWS and shown.mean() <= _RARE_SHARE:
        shown[:: round(1 / shown.mean())] = True
        side = np.where(y == y.max(), 1, -1)
        while shown.mean() < 0.3:
            data.fit(svm, rows[shown], matrix[shown])
            hidden = np.flatnonzero(~shown)
            margin = side[hidden] * data.fit(_Decisions(svm), rows[hidden], matrix[hidden])
            inside = np.count_nonzero(margin < 1 - svm.tol)
            if not inside:
                return rows[shown][svm.support_]
            more = max(min(2 * inside, len(svm.support_)), int(shown.sum()) // 4)
            shown[hidden[np.argsort(margin, kind="stable")[:more]]] = True
    return rows[data.fit(svm, rows, matrix).support_]


class _Decisions:
    """`decisions` in a model's shape, so that `Data.fit` limits its threads and hears Ctrl-C."""

    def __init__(self, svm: Any) -> None:
        self.get_params = dict
        self.fit = lambda matrix, y: decisions(svm, matrix)


def decisions(svm: Any, matrix: np.ndarray) -> np.ndarray:
    """`svm.decision_function` by matrix products: many times quicker than libsvm's."""
    points, vectors = matrix * svm.gamma**0.5, svm.support_vectors_ * svm.gamma**0.5
    left = np.column_stack([points, (points**2).sum(axis=1), np.ones(len(points))])
    right = np.vstack([2 * vectors.T, -np.ones(len(vectors)), -(vectors**2).sum(axis=1)])
    sums = np.empty(len(points))
    for start in range(0, len(points), 64):
        kernel = left[start : start + 64] @ right
        sums[start : start + 64] = np.exp(kernel, out=kernel) @ svm.dual_coef_[0]
    # Rounding keeps the last bits, which vary between machines, out of the choice.
    return np.asarray(np.round(sums + svm.intercept_[0], 6))
