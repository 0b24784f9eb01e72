"""Turns a model's probabilities into true ones, and those into classes, for the user's aim.

Classes go by the numbers of their columns.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

DECISION_METRICS = ("balanced_accuracy", "f1", "f_beta", "g_mean", "mcc")
"""Recall and precision are not among them: each alone is best at a useless extreme."""
_POWERS = np.arange(31) / 20
_MOST_ROWS_OF_A_CLASS = 20_000
_ROUNDING = 1 + 1e-9
_FAR_FROM_BUDGET = 1.5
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


@dataclass(frozen=True)
class Decision:
    """`positive` from a calibrated probability of `threshold`; else the largest weighted one."""

    calibration: Calibration
    class_weights: np.ndarray | float = 1
    setting: float | None = None
    """The threshold on uncalibrated probabilities, or the power of the classes' sizes."""
    positive: int | None = None
    threshold: float | None = None
    most: float | None = None
    """Flags no more than this share of the rows that it is given: of equal ones, the first."""

    def apply(self, calibrated: np.ndarray) -> np.ndarray:
        scores = calibrated * self.class_weights
        if self.positive is not None:
            chance = calibrated[:, self.positive]
            scores[:, self.positive] = np.where(chance >= self.threshold, np.inf, -np.inf)
            if self.most is not None:
                places = int(self.most * len(chance) * _ROUNDING)
                scores[np.argsort(-chance, kind="stable")[places:], self.positive] = -np.inf
        return np.asarray(scores.argmax(axis=1))


@dataclass(frozen=True, kw_only=True)
class Aim:
    """Without `positive`, an error on class `largest` is a false alarm, and any other a miss."""

    positive: int | None
    largest: int = 0
    costs: Mapping[str, float] | None = None
    budget: float | None = None
    """A share of the weight or, from 1, a count out of `rows` rows. It needs `positive`."""
    rows: int = 1
    in_batches: bool = False
    """Whether the budget is met on each batch of rows, rather than by a fixed threshold."""
    metric: str = "balanced_accuracy"
    """Counts only without costs and a budget."""
    beta: float = 2.0

    @property
    def share(self) -> float:
        budget = self.budget or self.rows
        return budget if budget < 1 else min(budget / self.rows, 1)

    def load(self, weights: np.ndarray) -> np.ndarray:
        """The share of all reviews that each row takes."""
        load = np.ones(len(weights)) if self.in_batches or (self.budget or 0) >= 1 else weights
        return np.asarray(load / load.sum())

    def spent(self, predicted: np.ndarray, weights: np.ndarray) -> float:
        return float(self.load(weights) @ (predicted == self.positive))

    def budget_notes(self, spent: float, rows: str) -> list[str]:
        least = 0 if self.costs else self.share / _FAR_FROM_BUDGET
        if not self.budget or least <= spent <= self.share * _FAR_FROM_BUDGET:
            return []
        return [
            f"The threshold flags {percent(spent)} of {rows}, for a budget of "
            f"{percent(self.share)}: many rows share a probability, or the rows change over time. "
            "To meet the budget, take the likeliest rows of each batch, as `balanceflow predict` "
            "does."
        ]

    def fit(self, probabilities: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Decision:
        """From out-of-fold probabilities.

        Costs and balanced accuracy have a known best rule, which is steadier than a search.
        """
        step, classes = -(-np.bincount(y) // _MOST_ROWS_OF_A_CLASS)[y], probabilities.shape[1]
        few = np.random.default_rng(0).random(len(y)) * step < 1
        sample, few_y, few_weights = probabilities[few], y[few], (weights * step)[few]
        calibration = fit_calibration(sample, few_y, few_weights)
        shares = np.bincount(y, weights, classes) / weights.sum()
        if self.positive is not None:
            chance = calibration.apply(probabilities)[:, self.positive]
            threshold = self._threshold(chance, y == self.positive, weights)
            raw = float(probabilities[chance >= threshold, self.positive].min(initial=1))
            most = self.share if self.in_batches and self.budget else None
            return Decision(calibration, 1, raw, self.positive, threshold, most)
        if costs := self.costs:
            is_largest = np.arange(classes) == self.largest
            return Decision(calibration, np.where(is_largest, costs["false_alarm"], costs["miss"]))
        rarity = _share(np.ones(classes), shares)
        if self.metric == "balanced_accuracy":
            return Decision(calibration, rarity, 1.0)
        rules = [Decision(calibration, rarity**power, power) for power in _POWERS]
        sample = calibration.apply(sample)
        counts = np.array([confusion(few_y, x.apply(sample), classes, few_weights) for x in rules])
        return rules[decision_scores(counts, True, self.beta)[self.metric].argmax()]

    def _threshold(self, chance: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
        costs = self.costs
        least = costs["false_alarm"] / (costs["false_alarm"] + costs["miss"]) if costs else 0.0
        if not (costs or self.budget) and self.metric == "balanced_accuracy":
            return float(np.average(truth, weights=weights))
        levels, (hits, alarms, load) = from_the_top(
            chance, truth * weights, ~truth * weights, self.load(weights)
        )
        midway = np.r_[np.nextafter(levels[0], 2), (levels + np.r_[levels[1:], 0]) / 2]
        if self.budget and not self.in_batches:
            return max(least, float(midway[load <= self.share * _ROUNDING][-1]))
        if costs or self.budget:
            return least
        counts = np.c_[alarms[-1] - alarms, alarms, hits[-1] - hits, hits].reshape(-1, 2, 2)
        return float(midway[decision_scores(counts, False, self.beta)[self.metric].argmax()])


def percent(share: float) -> str:
    """Fraud is often rarer than one decimal can show."""
    return f"{100 * share:.2g}%" if 0 < share < 0.001 else f"{share:.1%}"


def from_the_top(chance: np.ndarray, *amounts: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The distinct probabilities from the highest down, and each amount's running total from 0."""
    negated, level = np.unique(-chance, return_inverse=True)
    return -negated, [np.r_[0, np.cumsum(np.bincount(level, each))] for each in amounts]


def confusion(y: np.ndarray, called: np.ndarray, classes: int, weights: np.ndarray) -> np.ndarray:
    """scikit-learn's checks its input for longer than a search over thresholds may take."""
    cells = y.astype(np.int64) * classes + called
    return np.bincount(cells, weights, classes**2).reshape(classes, classes)


def class_scores(counts: np.ndarray, beta: float = 1.0) -> dict[str, np.ndarray]:
    """For each class, from a stack of confusion matrices with the true classes down."""
    hits, actual, called = np.diagonal(counts, 0, -2, -1), counts.sum(-1), counts.sum(-2)
    return {
        "recall": _share(hits, actual),
        "precision": _share(hits, called),
        "f1": _share(2 * hits, actual + called),
        "f_beta": _share((1 + beta**2) * hits, beta**2 * actual + called),
    }


def decision_scores(counts: np.ndarray, macro: bool, beta: float) -> dict[str, np.ndarray]:
    """Unless `macro`, the last class is scored."""
    by_class, hits = class_scores(counts, beta), np.trace(counts, 0, -2, -1)
    actual, called, rows = counts.sum(-1), counts.sum(-2), counts.sum((-2, -1))
    # With fractional weights, rounding can take a spread of zero below it.
    spread = np.maximum((rows**2 - (actual**2).sum(-1)) * (rows**2 - (called**2).sum(-1)), 0)
    return {
        **{x: v.mean(-1) if macro else v[..., -1] for x, v in by_class.items()},
        "balanced_accuracy": by_class["recall"].mean(-1),
        "g_mean": np.prod(by_class["recall"] ** (1 / counts.shape[-1]), axis=-1),
        "mcc": _share(hits * rows - (actual * called).sum(-1), np.sqrt(spread)),
    }


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.asarray(part / np.where(whole > 0, whole, np.inf))
