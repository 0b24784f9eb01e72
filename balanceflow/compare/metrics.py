"""Scores predictions of classes. Rows count by their weights."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from balanceflow.errors import DataError
from balanceflow.estimators.decisions import confusion, decision_scores
from balanceflow.recipe.compare_keys import METRICS, METRICS_NEEDING

LOWER_IS_BETTER = ("brier", "log_loss", "cost")
BLIND_TO_THRESHOLD = (
    *("average_precision", "roc_auc", "brier", "log_loss"),
    *("recall_at_budget", "precision_at_budget"),
)
STEADIEST = ("roc_auc", 0.5)
"""The metric that best shows whether a model knows anything, and its value for a guess."""
RECALLS = np.linspace(0.01, 1, 100)
_BINS = 10
_LEAST_PROBABILITY = np.finfo(np.float64).eps


@dataclass(frozen=True)
class Curves:
    """Of the positive class; or precision over all classes, calibration over all but the first."""

    precision: np.ndarray
    """At each of `RECALLS`."""
    calibration: np.ndarray
    """For each tenth of the probabilities: its rows, their summed probability, its positives."""


@dataclass(frozen=True)
class Truth:
    y: np.ndarray
    weights: np.ndarray

    def take(self, positions: np.ndarray) -> Truth:
        return Truth(self.y[positions], self.weights[positions])


@dataclass(frozen=True)
class Scorer:
    """Scores `positive` against the rest, or else with equal weight for each class."""

    labels: tuple[str, ...]
    """From the largest class."""
    positive: int | None
    costs: Mapping[str, float] | None = None
    budget: float | None = None
    """A share of the rows."""
    beta: float = 2.0

    def scores(
        self, truth: Truth, probabilities: np.ndarray, predicted: np.ndarray
    ) -> tuple[dict[str, float], Curves]:
        found, precision = self._of_order(truth, probabilities)
        found |= self.of_probabilities(truth, probabilities)
        found |= self.of_decisions(self.confusion(truth, predicted))
        ordered = {name: found[name] for name in (*METRICS, *METRICS_NEEDING) if name in found}
        return ordered, Curves(precision, self._calibration(truth, probabilities))

    def confusion(self, truth: Truth, predicted: np.ndarray) -> np.ndarray:
        return confusion(truth.y, predicted, len(self.labels), truth.weights)

    def of_probabilities(self, truth: Truth, probabilities: np.ndarray) -> dict[str, float]:
        if self.positive is None:
            own = probabilities[np.arange(len(truth.y)), truth.y].astype(np.float64)
            squares = np.einsum("rc,rc->r", probabilities, probabilities)
            errors = (squares - 2 * own + 1) / len(self.labels)
        else:
            chance = probabilities[:, self.positive].astype(np.float64)
            own = np.where(truth.y == self.positive, chance, 1 - chance)
            errors = (1 - own) ** 2
        losses = {"brier": errors, "log_loss": -np.log(np.maximum(own, _LEAST_PROBABILITY))}
        return {name: float(np.average(x, weights=truth.weights)) for name, x in losses.items()}

    def of_decisions(self, counts: np.ndarray) -> dict[str, float]:
        counts = self.sides(counts)
        found = decision_scores(counts, self.positive is None, self.beta)
        if self.costs:
            errors = counts.sum(axis=1) - np.diagonal(counts)
            cost = errors[0] * self.costs["false_alarm"] + errors[1:].sum() * self.costs["miss"]
            found["cost"] = cost / counts.sum()
        return {name: float(value) for name, value in found.items()}

    def sides(self, counts: np.ndarray) -> np.ndarray:
        """The confusion matrix as it is judged: all classes, or the rest and then `positive`."""
        if self.positive is None:
            return counts
        side = np.eye(2)[(np.arange(len(counts)) == self.positive).astype(int)]
        return np.asarray(side.T @ counts @ side)

    def by_chance(self, truth: Truth) -> dict[str, float]:
        """The best that can be expected without the features, of a constant or a random guess."""
        classes, rows = len(self.labels), len(truth.y)
        shares = np.bincount(truth.y, truth.weights, classes) / truth.weights.sum()
        found = self.of_probabilities(truth, np.broadcast_to(shares, (rows, classes)))
        share = 1 / classes if self.positive is None else shares[self.positive]
        # A random order's average precision lies above the class's share.
        luck = np.sum(1 / np.arange(2, rows + 1)) / max(rows - 1, 1)
        found |= {"average_precision": share + (1 - share) * luck, "roc_auc": 0.5}
        if self.budget:
            found |= {"recall_at_budget": self.budget, "precision_at_budget": share}
        one = np.eye(classes)
        guesses = [one[0], one[1], shares, np.full(classes, 1 / classes)]
        if self.positive is not None:
            flagged, other = one[self.positive], one[int(self.positive == 0)]
            rates = np.minimum([0, 0.5, 1], self.budget or 1)
            guesses = [rate * flagged + (1 - rate) * other for rate in rates]
        tried = [self.of_decisions(np.outer(shares, guess)) for guess in guesses]
        for name in tried[0]:
            found[name] = (min if name in LOWER_IS_BETTER else max)(each[name] for each in tried)
        return found

    def luck(self, y: np.ndarray) -> float:
        """The standard error of `roc_auc` on noise: Mann and Whitney's variance, doubled.

        In cross-validation each pair of rows counts twice, as each is trained on for the other.
        """
        sizes = np.bincount(y).astype(float)
        sizes = sizes if self.positive is None else sizes[[self.positive]]
        variances = (len(y) + 1) / (12 * sizes * (len(y) - sizes))
        return float(np.sqrt(2 * variances.mean() / max(len(sizes) - 1, 1)))

    def _of_order(
        self, truth: Truth, probabilities: np.ndarray
    ) -> tuple[dict[str, float], np.ndarray]:
        y, weights, total = truth.y, truth.weights, truth.weights.sum()
        figures, curves = [], []
        for code in np.unique(y[weights > 0]) if self.positive is None else [self.positive]:
            # Only the class's own probabilities matter as thresholds, so only they are sorted.
            own, chance = (y == code) & (weights > 0), np.ascontiguousarray(probabilities[:, code])
            if not own.any():
                raise DataError(
                    f"The scored rows of class {self.labels[code]!r} have no weight.",
                    "Remove the rows of weight 0 with `filter`.",
                )
            levels, level = np.unique(chance[own], return_inverse=True)
            high = np.flatnonzero((chance >= levels[0]) & ~own)
            under, others = np.searchsorted(levels, chance[high], "right") - 1, weights[high]
            hits, alarms, ties = (
                np.bincount(at, counted, len(levels))[::-1]
                for at, counted in [
                    (level, weights[own]),
                    (under, others),
                    (under, others * (levels[under] == chance[high])),
                ]
            )
            found, alarms, size = np.cumsum(hits), np.cumsum(alarms), hits.sum()
            precision, outranked = found / (found + alarms), hits @ (alarms - ties / 2) / size
            figures.append((hits @ precision / size, 1 - outranked / max(total - size, 1e-300)))
            curves.append(precision[np.searchsorted(found / size, RECALLS - 1e-9)])
        scores = dict(
            zip(("average_precision", "roc_auc"), np.mean(figures, 0).tolist(), strict=True)
        )
        if self.budget:
            # Rows that tie at the edge of the budget share what is left of it.
            rows = np.c_[found + alarms - hits - ties, found + alarms].ravel()
            caught = np.interp(self.budget * total, rows, np.c_[found - hits, found].ravel())
            scores["recall_at_budget"] = float(caught / size)
            scores["precision_at_budget"] = float(caught / (self.budget * total))
        return scores, np.mean(curves, axis=0)

    def _calibration(self, truth: Truth, probabilities: np.ndarray) -> np.ndarray:
        # The largest class errs the other way, and would cancel the others' error.
        start, end = (
            (1, len(self.labels)) if self.positive is None else (self.positive, self.positive + 1)
        )
        chances, y = probabilities[:, start:end], truth.y - start
        weights = truth.weights / truth.weights.mean()
        # With many classes nearly all lie in the lowest tenth, which takes what is left.
        rows, columns = np.nonzero(chances >= 1 / _BINS)
        high = chances[rows, columns]
        tenth = np.clip(high * _BINS, 1, _BINS - 1).astype(np.int64)
        counted = (1, high, y[rows] == columns)
        bins = np.array([np.bincount(tenth, weights[rows] * x, _BINS) for x in counted], float)
        totals = [
            chances.size,
            weights @ chances.sum(axis=1),
            weights @ ((y >= 0) & (y < end - start)),
        ]
        bins[:, 0] = np.round(totals - bins.sum(axis=1), 6).clip(0)
        return bins
