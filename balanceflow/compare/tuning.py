"""Readies a model for use: calibrates its probabilities, and chooses how they become classes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from balanceflow.compare.metrics import Scorer, Truth
from balanceflow.estimators.calibration import Calibration, fit_calibration
from balanceflow.estimators.decisions import DECISION_METRICS, Decision, choose_decision

_MOST_ROWS_OF_A_CLASS = 20_000
_MOST_CLASSES_TO_SEARCH = 30
"""At 1,000 classes, searching for slopes and powers took eight times as long as the fits."""


@dataclass(frozen=True)
class ShareCorrection:
    """Calibration without slopes: a factor for each class, which makes its mean come out right."""

    factors: np.ndarray

    @classmethod
    def fit(cls, probabilities: np.ndarray, truth: Truth) -> ShareCorrection:
        totals = np.bincount(truth.y, truth.weights, probabilities.shape[1])
        factors, kind = np.ones(len(totals)), probabilities.dtype
        for _ in range(10):  # iterative proportional fitting, with a row's worth of smoothing
            inverse = truth.weights / (probabilities @ factors.astype(kind))
            row = truth.weights.mean()
            factors = (totals + row) / (inverse.astype(kind) @ probabilities + row / factors)
        return cls(factors.astype(kind))

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        scaled = probabilities * self.factors
        return np.asarray(np.divide(scaled, scaled.sum(axis=1, keepdims=True), out=scaled))


@dataclass(frozen=True)
class Tuning:
    calibration: Calibration | ShareCorrection
    decision: Decision
    setting: float | None
    """The threshold on uncalibrated probabilities, or the power of the classes' sizes."""


def objective(metric: str, scorer: Scorer) -> str:
    """What a threshold is tuned for without costs or a budget, if `metric` itself cannot be."""
    if metric in DECISION_METRICS:
        return metric
    is_long = scorer.positive is None and len(scorer.labels) > _MOST_CLASSES_TO_SEARCH
    return "balanced_accuracy" if is_long or metric in ("recall", "roc_auc") else "f1"


def tune(scorer: Scorer, metric: str, truth: Truth, probabilities: np.ndarray) -> Tuning:
    """From probabilities of rows that the model was not fitted to."""
    sizes = np.bincount(truth.y)
    if sizes.max() > _MOST_ROWS_OF_A_CLASS:
        step = -(-sizes // _MOST_ROWS_OF_A_CLASS)[truth.y]
        kept = np.flatnonzero(np.random.default_rng(0).random(len(step)) * step < 1)
        truth, probabilities = Truth(truth.y, truth.weights * step).take(kept), probabilities[kept]
    calibration = (
        ShareCorrection.fit(probabilities, truth)
        if len(scorer.labels) > _MOST_CLASSES_TO_SEARCH
        else fit_calibration(probabilities, truth.y, truth.weights)
    )
    calibrated, positive = calibration.apply(probabilities), scorer.positive
    decision = choose_decision(
        calibrated,
        truth.y,
        positive,
        truth.weights,
        costs=scorer.costs,
        budget=scorer.budget if scorer.budget != 1 else len(truth.y),
        metric=objective(metric, scorer),
        beta=scorer.beta,
    )
    if positive is not None:
        flagged = probabilities[calibrated[:, positive] >= decision.threshold, positive]
        return Tuning(calibration, decision, float(flagged.min(initial=1)))
    totals = np.bincount(truth.y, truth.weights, len(scorer.labels))
    spans = [np.ptp(np.log(x[totals > 0])) for x in (decision.class_weights, totals)]
    power = float(spans[0] / spans[1]) if spans[1] else 0.0
    return Tuning(calibration, decision, None if scorer.costs else power)
