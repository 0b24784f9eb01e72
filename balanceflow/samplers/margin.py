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
            least = int(shown.sum()) // 4
            scoring = _Margins(svm, side[hidden], max(least, len(svm.support_)))
            margin = data.fit(scoring, rows[hidden], matrix[hidden])
            inside = np.count_nonzero(margin < 1 - svm.tol)
            if not inside:
                return rows[shown][svm.support_]
            more = max(min(2 * inside, len(svm.support_)), least)
            shown[hidden[np.argsort(margin, kind="stable")[:more]]] = True
    return rows[data.fit(svm, rows, matrix).support_]


class _Margins:
    """`margins` in a model's shape, so that `Data.fit` limits its threads and hears Ctrl-C."""

    def __init__(self, svm: Any, side: np.ndarray, lowest: int) -> None:
        self.get_params = dict
        self.fit = lambda matrix, y: margins(svm, matrix, side, lowest)


def margins(svm: Any, matrix: np.ndarray, side: np.ndarray, lowest: int) -> np.ndarray:
    """`side` times `svm.decision_function`. It may be infinite if over 1 and not of the `lowest`.

    A pass in float32, with room for its worst rounding, rules most rows out.
    """
    points, vectors = matrix * svm.gamma**0.5, svm.support_vectors_ * svm.gamma**0.5
    weights, offset = svm.dual_coef_[0], svm.intercept_[0]
    reach = np.linalg.norm(points, axis=1) + np.linalg.norm(vectors, axis=1).max()
    roundings = (points.shape[1] + 4) * reach**2 + len(vectors) + 8
    with np.errstate(all="ignore"):
        sums = _kernel_sums(points, vectors, np.column_stack([weights, abs(weights)]), np.float32)
        error = np.expm1(roundings * np.finfo(np.float32).eps) * (sums[:, 1] + 1e-6) + 1e-6
        rough = side * (sums[:, 0] + offset)
        limit = np.maximum(1, np.sort(rough + error)[:lowest][-1])
        near = np.flatnonzero(~(rough - error > limit))
        decision = _kernel_sums(points[near], vectors, weights[:, None], np.float64)[:, 0] + offset
    margin = np.full(len(matrix), np.inf)
    # Rounding keeps the last bits, which vary between machines, out of the choice.
    margin[near] = np.round(side[near] * decision, 6)
    return margin


def _kernel_sums(
    points: np.ndarray, vectors: np.ndarray, weights: np.ndarray, dtype: type
) -> np.ndarray:
    """Weighted sums of the radial kernel, by matrix products: many times quicker than libsvm's."""
    left = np.column_stack([points, (points**2).sum(axis=1), np.ones(len(points))])
    right = np.vstack([2 * vectors.T, -np.ones(len(vectors)), -(vectors**2).sum(axis=1)])
    left, right, weights = left.astype(dtype), right.astype(dtype), weights.astype(dtype, "F")
    sums = np.empty((len(points), weights.shape[1]))
    for start in range(0, len(points), 64):
        kernel = left[start : start + 64] @ right
        np.exp(kernel, out=kernel)
        for column, weight in enumerate(weights.T):
            sums[start : start + 64, column] = kernel @ weight
    return sums
