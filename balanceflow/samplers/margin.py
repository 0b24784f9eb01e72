"""The support vectors of a radial SVM: by libsvm for few rows, and by the same method on arrays.

The method is Fan, Chen and Lin's (2005) sequential minimal optimisation, with shrinking. A row's
coefficient is its multiplier with the sign of its side, and its residual is its side less the
model's value there. Each step moves an amount between two coefficients.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations

import balanceflow as bf
from balanceflow import lazy_numpy as np
from balanceflow import toolkit

# The rows in a pair of classes from which arrays are quicker. A higher penalty takes more steps.
FEW_ROWS = 2000
_TOLERANCE = 1e-3
_STEPS_TO_SHRINK = 200
_SHARE_TO_SHRINK = 0.7
_CACHED_CELLS = 2**26


def support_vectors(data: bf.Data, c: float) -> np.ndarray:
    """The rows that support the SVM of any two classes."""
    rows = data.rows()
    if len(data.counts) < 2:
        return rows[:0]
    matrix, y = data.matrix(rows), data.y[rows]
    gamma = 1 / (matrix.var() * matrix.shape[1] or 1)
    if 2 * len(rows) / len(data.counts) < FEW_ROWS * max(1, c) ** 0.5:
        from sklearn.svm import SVC

        return rows[data.fit(SVC(C=c, gamma=gamma, cache_size=1000), rows, matrix).support_]
    data.rng.integers(2**31)  # as `data.fit` does, so that the solver changes no later draw
    is_support = np.zeros(len(rows), bool)
    with toolkit.one_native_thread(), toolkit.task("Fitting a model"), np.errstate(under="ignore"):
        for first, second in combinations((np.flatnonzero(y == x) for x in np.unique(y)), 2):
            pair = np.concatenate([first, second])[::-1]  # ties then fall as in libsvm
            sides = np.where(y[pair] == y[first[0]], 1.0, -1.0)
            is_support[pair] |= _coefficients(matrix[pair] * gamma**0.5, sides, c) != 0
    return rows[is_support]


def _coefficients(points: np.ndarray, sides: np.ndarray, c: float) -> np.ndarray:
    # `left @ right` is minus the squared distances.
    norms, ones = np.einsum("ij,ij->i", points, points), np.ones(len(points))
    left, right = np.column_stack([points, norms, ones]), np.vstack([2 * points.T, -ones, -norms])
    state = np.array([0 * sides, sides, c * (sides - 1) / 2, c * (sides + 1) / 2])
    coefficients, residuals = state[:2]
    while len(held := np.flatnonzero(_may_move(*state))):
        before = state[:2].copy()
        while True:
            part = state.take(held, axis=1)
            moving = _optimise(_kernel(left[held], right.take(held, axis=1)), *part)
            state[:, held] = part
            if not moving.any():
                break
            held = held[moving]
        # The rows that were set aside catch up, and may turn out to matter after all.
        moved = np.flatnonzero(change := coefficients - before[0])
        theirs, behind = right.take(moved, axis=1), np.delete(np.arange(len(points)), held)
        for some in np.array_split(behind, len(behind) // 32 + 1):
            residuals[some] = before[1, some] - np.exp(left[some] @ theirs) @ change[moved]
    return np.asarray(coefficients)


def _kernel(left: np.ndarray, right: np.ndarray) -> Callable[[int], np.ndarray]:
    """Single precision keeps the last bits, which vary between machines, out of the steps."""
    return lru_cache(_CACHED_CELLS // len(left))(lambda row: np.exp(left[row] @ right).astype("f4"))


def _may_move(
    coefficients: np.ndarray, residuals: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """The rows of any pair that a step would improve; none once the solution is close enough."""
    rising = np.where(coefficients < high, residuals, -np.inf)
    falling = np.where(coefficients > low, residuals, np.inf)
    top, bottom = rising.max(), falling.min()
    return np.asarray(((rising >= bottom) | (falling <= top)) & (top - bottom >= _TOLERANCE))


def _optimise(
    kernel: Callable[[int], np.ndarray],
    coefficients: np.ndarray,
    residuals: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> np.ndarray:
    """In place, until so few rows may move that setting the others aside pays. Gives those."""
    no_rise = np.where(coefficients < high, 0, np.inf)
    no_fall = np.where(coefficients > low, 0, np.inf)
    while True:
        for _ in range(_STEPS_TO_SHRINK):
            up = int((residuals - no_rise).argmax())
            gains = residuals[up] - residuals
            gains -= no_fall
            if gains[gains.argmax()] < _TOLERANCE:  # twice as quick as `max`
                break
            similarity = kernel(up).astype(np.float64)
            curvature = 1 + 5e-13 - similarity  # equal rows would leave none
            gains *= np.abs(gains)
            gains /= curvature
            down = int(gains.argmax())
            room = high[up] - coefficients[up], coefficients[down] - low[down]
            step = min((residuals[up] - residuals[down]) / (2 * curvature[down]), *room)
            coefficients[up] = high[up] if step == room[0] else coefficients[up] + step
            coefficients[down] = low[down] if step == room[1] else coefficients[down] - step
            for row in up, down:
                no_rise[row] = 0 if coefficients[row] < high[row] else np.inf
                no_fall[row] = 0 if coefficients[row] > low[row] else np.inf
            similarity -= kernel(down)
            similarity *= step
            residuals -= similarity
        if (moving := _may_move(coefficients, residuals, low, high)).mean() < _SHARE_TO_SHRINK:
            return moving
