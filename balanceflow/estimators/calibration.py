"""Makes a model's probabilities true to real rows that it has not seen."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

_LEAST_SLOPE = 1e-3
"""Above zero, so that rows keep their order even where the model knows nothing."""
MOST_CLASSES_TO_SEARCH = 30
"""At 1,000 classes, searching for slopes and powers took eight times as long as the fits."""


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
        (on_logs, on_values), kind = self.slopes.tolist(), probabilities.dtype
        scores = on_logs * np.log(probabilities + self.floor) + on_values * probabilities
        return np.asarray(softmax(scores + self.biases.astype(kind), axis=1))


def fit_calibration(probabilities: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Calibration:
    """From out-of-fold probabilities, a column for each class, and `y` as the columns' numbers."""
    floor = max(float(probabilities.min(initial=1, where=probabilities > 0)) / 2, 1e-15)
    (rows, classes), kind = probabilities.shape, probabilities.dtype
    weights, factors = weights / weights.sum(), np.ones(classes)
    shares = np.bincount(y, weights, classes)
    for _ in range(10):  # iterative proportional fitting, with a row's worth of smoothing
        inverse = (weights / (probabilities @ factors.astype(kind))).astype(kind)
        factors = (shares + 1 / rows) / (inverse @ probabilities + 1 / rows / factors)
    start = np.append([1, 0], np.log(factors))
    if classes > MOST_CLASSES_TO_SEARCH:
        return Calibration(start[:2], start[2:], floor)
    terms = np.stack([np.log(probabilities + floor), probabilities], axis=-1, dtype=np.float64)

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

    bounds = [(_LEAST_SLOPE, None), (0, None), *[(None, None)] * classes]
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-10).x
    return Calibration(found[:2], found[2:], floor)
