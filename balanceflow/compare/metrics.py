"""Scores one fold's predictions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

from balanceflow.recipe.compare_keys import METRICS

LOWER_IS_BETTER = ("brier",)
BLIND_TO_THRESHOLD = ("average_precision", "roc_auc", "brier")
RECALLS = np.linspace(0.01, 1, 100)
_BINS = 10


@dataclass(frozen=True)
class Curves:
    """Of the positive class; or precision over all classes, calibration over all but the first."""

    precision: np.ndarray
    """At each of `RECALLS`."""
    calibration: np.ndarray
    """For each tenth of the probabilities: its rows, their summed probability, its positives."""


def scores(
    y: np.ndarray, probabilities: np.ndarray, predicted: np.ndarray, positive: int | None
) -> dict[str, float]:
    """Every metric: of `positive` against the rest, or else with equal weight for each class."""
    judged = range(probabilities.shape[1]) if positive is None else [positive]
    pairs = [(y == code, probabilities[:, code]) for code in judged]
    if positive is None:
        counts = confusion(y, predicted, len(judged))
    else:
        counts = confusion(y == positive, predicted == positive, 2)
    found = {
        "average_precision": np.mean([average_precision_score(*pair) for pair in pairs]),
        "roc_auc": np.mean([roc_auc_score(*pair) for pair in pairs]),
        "brier": np.mean([np.mean((truth - chance) ** 2) for truth, chance in pairs]),
        **decision_scores(counts, macro=positive is None),
    }
    return {name: float(found[name]) for name in METRICS}


def confusion(y: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    cells = y.astype(np.int64) * classes + predicted
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def decision_scores(counts: np.ndarray, macro: bool) -> dict[str, np.ndarray]:
    """From a stack of confusion matrices, true classes down. Unless `macro`, the last is scored."""
    counts = counts.astype(np.float64)
    hits = np.diagonal(counts, axis1=-2, axis2=-1)
    actual, called, rows = counts.sum(-1), counts.sum(-2), counts.sum((-2, -1))
    recall = _share(hits, actual)
    by_class = {
        "recall": recall,
        "precision": _share(hits, called),
        "f1": _share(2 * hits, actual + called),
    }
    spread = (rows**2 - (actual**2).sum(-1)) * (rows**2 - (called**2).sum(-1))
    return {
        **{name: each.mean(-1) if macro else each[..., -1] for name, each in by_class.items()},
        "balanced_accuracy": recall.mean(-1),
        "g_mean": np.prod(recall ** (1 / recall.shape[-1]), axis=-1),
        "mcc": _share(hits.sum(-1) * rows - (actual * called).sum(-1), np.sqrt(spread)),
    }


def curves(y: np.ndarray, probabilities: np.ndarray, positive: int | None) -> Curves:
    judged = range(probabilities.shape[1]) if positive is None else [positive]
    precisions, calibration = [], np.zeros((3, _BINS))
    for code in judged:
        truth, chance = y == code, probabilities[:, code]
        precision, recall, _ = precision_recall_curve(truth, chance)
        precisions.append(precision[::-1][np.searchsorted(recall[::-1], RECALLS - 1e-9)])
        # The largest class errs the other way, and would cancel the others' error.
        if code or positive is not None:
            tenth = np.minimum(chance * _BINS, _BINS - 1).astype(np.int64)
            calibration += [np.bincount(tenth, weights, _BINS) for weights in (None, chance, truth)]
    return Curves(np.mean(precisions, axis=0), calibration)


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.asarray(part / np.where(whole > 0, whole, np.inf))
