"""Turns calibrated probabilities into classes, for costs, a budget or a metric.

Classes go by the numbers of their columns.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

DECISION_METRICS = ("balanced_accuracy", "f1", "f_beta", "g_mean", "mcc")
"""Recall and precision are not among them: each alone is best at a useless extreme."""
_POWERS = np.arange(31) / 20


@dataclass(frozen=True)
class Decision:
    """`positive` where its probability reaches `threshold`; else the largest weighted one."""

    class_weights: np.ndarray
    positive: int | None = None
    threshold: float | None = None

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        scores = probabilities * self.class_weights
        if self.positive is not None:
            is_flagged = probabilities[:, self.positive] >= self.threshold
            scores[:, self.positive] = np.where(is_flagged, np.inf, -np.inf)
        return np.asarray(scores.argmax(axis=1))


def choose_decision(
    probabilities: np.ndarray,
    y: np.ndarray,
    positive: int | None,
    sample_weight: np.ndarray | None = None,
    *,
    costs: Mapping[str, float] | None = None,
    budget: float | None = None,
    metric: str = "balanced_accuracy",
    beta: float = 1.0,
) -> Decision:
    """From calibrated out-of-fold probabilities. `metric` counts only without the other two aims.

    A `budget` is a share of the rows or, from 1, a count of these rows; it needs `positive`.
    Without `positive`, an error on the largest class is a false alarm, and any other a miss.
    Costs and balanced accuracy have a known best rule, which is steadier than a search.
    """
    classes = probabilities.shape[1]
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    shares = np.bincount(y, weights, classes) / weights.sum()
    if positive is None:
        if budget is not None:
            raise ValueError("a budget needs a positive class")
        if costs:
            is_largest = np.arange(classes) == shares.argmax()
            return Decision(np.where(is_largest, costs["false_alarm"], costs["miss"]))
        rarity = _share(np.ones(classes), shares)
        if metric == "balanced_accuracy":
            return Decision(rarity)
        rules = [Decision(rarity**power) for power in _POWERS]
        counts = np.array([confusion(y, x.apply(probabilities), classes, weights) for x in rules])
        return rules[decision_scores(counts, True, beta)[metric].argmax()]
    chance, limits = probabilities[:, positive], []
    if costs:
        limits.append(costs["false_alarm"] / (costs["false_alarm"] + costs["miss"]))
    if budget is not None:
        limits.append(budget_threshold(chance, budget, weights))
    if not limits and metric == "balanced_accuracy":
        limits.append(shares[positive])
    if not limits:
        thresholds, counts = _every_threshold(y == positive, chance, weights)
        limits.append(thresholds[decision_scores(counts, False, beta)[metric].argmax()])
    return Decision(np.ones(classes), positive, float(max(limits)))


def budget_threshold(chance: np.ndarray, budget: float, weights: np.ndarray) -> float:
    """The lowest threshold that flags no more than the budget. Tied rows go together."""
    thresholds, counts = _every_threshold(np.zeros(len(chance), bool), chance, weights)
    share = budget if budget < 1 else budget / len(chance)
    within = thresholds[counts[:, 0, 1] <= share * weights.sum() * (1 + 1e-9)]
    return float(within[-1] if len(within) else np.nextafter(chance.max(), 2))


def confusion(
    y: np.ndarray, predicted: np.ndarray, classes: int, sample_weight: np.ndarray | None = None
) -> np.ndarray:
    cells = y.astype(np.int64) * classes + predicted
    return np.bincount(cells, sample_weight, classes**2).reshape(classes, classes)


def decision_scores(counts: np.ndarray, macro: bool, beta: float = 1.0) -> dict[str, np.ndarray]:
    """From a stack of confusion matrices, true classes down. Unless `macro`, the last is scored."""
    counts = counts.astype(np.float64)
    hits = np.diagonal(counts, axis1=-2, axis2=-1)
    actual, called, rows = counts.sum(-1), counts.sum(-2), counts.sum((-2, -1))
    recall = _share(hits, actual)
    by_class = {
        "recall": recall,
        "precision": _share(hits, called),
        "f1": _share(2 * hits, actual + called),
        "f_beta": _share((1 + beta**2) * hits, beta**2 * actual + called),
    }
    # With fractional weights, rounding can take a spread of zero below it.
    spread = np.maximum((rows**2 - (actual**2).sum(-1)) * (rows**2 - (called**2).sum(-1)), 0)
    return {
        **{name: each.mean(-1) if macro else each[..., -1] for name, each in by_class.items()},
        "balanced_accuracy": recall.mean(-1),
        "g_mean": np.prod(recall ** (1 / recall.shape[-1]), axis=-1),
        "mcc": _share(hits.sum(-1) * rows - (actual * called).sum(-1), np.sqrt(spread)),
    }


def _every_threshold(
    truth: np.ndarray, chance: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From the highest down, midway between the probabilities, with their confusion matrices."""
    negated, level = np.unique(-chance, return_inverse=True)
    hits, alarms = (np.cumsum(np.bincount(level, side * weights)) for side in (truth, ~truth))
    counts = np.stack([alarms[-1] - alarms, alarms, hits[-1] - hits, hits], axis=1)
    return -(negated + np.append(negated[1:], 0)) / 2, counts.reshape(-1, 2, 2)


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.asarray(part / np.where(whole > 0, whole, np.inf))
