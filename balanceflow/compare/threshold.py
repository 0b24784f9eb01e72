"""The `threshold` baseline: moves the decision, on inner folds of the training rows alone."""

from __future__ import annotations

from itertools import product

import numpy as np

from balanceflow.compare.fold_assignment import Layout
from balanceflow.compare.metrics import confusion, decision_scores
from balanceflow.compare.models import Model
from balanceflow.errors import DataError

_INNER_FOLDS = (3, 2)
_POWERS = np.arange(31) / 20
# Recall and precision alone are best at a useless extreme, and the others ignore the decision.
_STAND_INS = {
    "recall": "balanced_accuracy",
    "roc_auc": "balanced_accuracy",
    "precision": "f1",
    "average_precision": "f1",
    "brier": "f1",
}


def objective(metric: str) -> str:
    return _STAND_INS.get(metric, metric)


def tuned(
    model: Model,
    matrix: np.ndarray,
    layout: Layout,
    positive: int | None,
    metric: str,
    rng: np.random.Generator,
) -> float:
    """The setting for `decided` that does best on predictions for rows the model has not seen."""
    # Ignoring groups or time here can only tune worse: it cannot flatter the score.
    for inner, folds in product([layout, Layout(layout.y)], _INNER_FOLDS):
        fold_of = inner.assign(folds, rng)
        if inner.missing_class(fold_of, folds) is None:
            break
    else:
        raise DataError(
            "A training fold has too few rare rows to set some aside for tuning a threshold.",
            "Gather more rows of the rare class.",
        )
    cuts = [inner.cut(fold_of, fold) for fold in range(folds)]
    y = np.concatenate([layout.y[held] for _, held in cuts])
    probabilities = np.vstack(
        [model.probabilities(matrix[rows], layout.y[rows], matrix[held]) for rows, held in cuts]
    )
    if positive is None:
        settings = _POWERS
        calls = (decided(probabilities, power, layout.y, None) for power in settings)
        counts = np.array([confusion(y, each, model.classes) for each in calls])
    else:
        settings, counts = _every_threshold(y == positive, probabilities[:, positive])
    return float(settings[np.argmax(decision_scores(counts, positive is None)[objective(metric)])])


def decided(
    probabilities: np.ndarray, setting: float, train_y: np.ndarray, positive: int | None
) -> np.ndarray:
    """`setting` is the positive class's threshold, or else a power of the classes' sizes."""
    if positive is not None:
        return np.where(probabilities[:, positive] >= setting, positive, -1)
    sizes = np.maximum(np.bincount(train_y, minlength=probabilities.shape[1]), 1)
    return np.asarray(np.argmax(probabilities / sizes**setting, axis=1))


def _every_threshold(truth: np.ndarray, chance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the highest down, midway between the probabilities, with their confusion matrices."""
    negated, level = np.unique(-chance, return_inverse=True)
    hits, alarms = (np.cumsum(np.bincount(level, side)) for side in (truth, ~truth))
    counts = np.stack([alarms[-1] - alarms, alarms, hits[-1] - hits, hits], axis=1)
    return -(negated + np.append(negated[1:], 0)) / 2, counts.reshape(-1, 2, 2)
