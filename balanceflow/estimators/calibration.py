"""Makes a model's probabilities true to real rows that it has not seen."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

_LEAST_SLOPE = 1e-3
"""Above zero, so that rows keep their order even where the model knows nothing."""


@dataclass(frozen=True)
class Calibration:
    """Temperature scaling with a bias for each class (Alexandari, Kundaje and Shrikumar 2020).

    The biases make each class's mean probability its share of the rows. There is one slope on the
    logarithms, which suits boosting and linear models, and one on the probabilities, for votes.
    """

    slopes: np.ndarray
    biases: np.ndarray
    floor: float
    """Added before the logarithm, since trees give exact zeros."""

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        scores = _terms(probabilities, self.floor) @ self.slopes + self.biases
        return np.asarray(softmax(scores, axis=1))


def fit_calibration(
    probabilities: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None
) -> Calibration:
    """From out-of-fold probabilities, a column for each class, and `y` as the columns' numbers."""
    floor = max(float(probabilities[probabilities > 0].min()) / 2, 1e-15)
    terms, (rows, classes) = _terms(probabilities, floor), probabilities.shape
    weights = np.ones(rows) if sample_weight is None else sample_weight
    weights = weights / weights.sum()

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(terms @ values[:2] + values[2:], axis=1)
        errors = np.exp(logs)
        errors[np.arange(rows), y] -= 1
        errors *= weights[:, None]
        # A pull towards no change, worth one row, keeps a few well-parted rows from certainty.
        change = values[:2] - (1, 0)
        by_slope = np.einsum("rc,rct->t", errors, terms) + change / rows
        total = change @ change / (2 * rows) - weights @ logs[np.arange(rows), y]
        return total, np.append(by_slope, errors.sum(axis=0))

    shares = np.bincount(y, weights, classes)
    start = np.append([1, 0], np.log((shares + floor) / (weights @ probabilities + floor)))
    bounds = [(_LEAST_SLOPE, None), (0, None), *[(None, None)] * classes]
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-10).x
    return Calibration(found[:2], found[2:], floor)


def _terms(probabilities: np.ndarray, floor: float) -> np.ndarray:
    values = np.asarray(probabilities, np.float64)
    return np.stack([np.log(values + floor), values], axis=-1)
