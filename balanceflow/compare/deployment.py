"""Scores a candidate as it would be deployed, from its predictions for all the folds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from balanceflow.compare.metrics import BLIND_TO_THRESHOLD, Scorer, Truth
from balanceflow.compare.results import CandidateResult, OperatingPoint
from balanceflow.compare.trial import Prediction, Setup
from balanceflow.compare.tuning import Tuning, objective, tune


def deployed(
    entry: CandidateResult, predictions: Sequence[Prediction], setup: Setup
) -> CandidateResult:
    """Each fold is calibrated and decided by what the other folds show, so nothing is refitted."""
    scorer, folds, scores, counts = setup.scorer, setup.folds, [], np.zeros(())
    for index, each in enumerate(predictions):
        first = index - index % folds.count
        others = [n for n in range(first, first + folds.count) if n != index]
        if folds.layout.moment is not None:  # the earlier periods; the first has to use the next
            others = others[: max(index, 1)]
        tuning = tuning_of([predictions[n] for n in others], setup)
        calibrated = tuning.calibration.apply(each.probabilities)
        confusion = scorer.confusion(each.truth, tuning.decision.apply(calibrated))
        figures = each.score.metrics | scorer.of_probabilities(each.truth, calibrated)
        figures |= scorer.of_decisions(confusion)
        scores.append(replace(each.score, deployed=figures, setting=tuning.setting))
        counts = counts + confusion
    return replace(entry, scores=tuple(scores), confusion=counts / len(folds.assignments))


def baselines(
    tuned: CandidateResult, predictions: Sequence[Prediction], setup: Setup
) -> list[CandidateResult]:
    """`none` and `threshold` are one model, which decides as it was fitted or as it was tuned."""
    scorer, none, moved = setup.scorer, [], []
    counts = sum(scorer.confusion(x.truth, x.probabilities.argmax(axis=1)) for x in predictions)
    for score in tuned.scores:
        blind = [name for name in score.metrics if name in BLIND_TO_THRESHOLD]
        plain = score.metrics | {name: score.deployed[name] for name in blind}
        none.append(replace(score, deployed=plain, setting=None))
        raw = score.deployed | {name: score.metrics[name] for name in blind}
        moved.append(replace(score, metrics=raw))
    return [
        replace(
            tuned, scores=tuple(none), confusion=np.divide(counts, len(setup.folds.assignments))
        ),
        replace(tuned, scores=tuple(moved), candidate=setup.candidates["threshold"]),
    ]


def tuning_of(predictions: Sequence[Prediction], setup: Setup) -> Tuning:
    y, weights, probabilities = (
        np.concatenate(parts)
        for parts in zip(
            *((x.truth.y, x.truth.weights, x.probabilities) for x in predictions), strict=True
        )
    )
    return tune(setup.scorer, setup.plan.compare.metric, Truth(y, weights), probabilities)


def operating_point(
    entry: CandidateResult, counts: np.ndarray, tuning: Tuning, scorer: Scorer, metric: str
) -> OperatingPoint:
    figures, sides = scorer.of_decisions(counts), scorer.sides(counts)
    aims = ["the costs"] * bool(scorer.costs) + ["the budget"] * bool(scorer.budget)
    return OperatingPoint(
        entry.model,
        entry.name,
        None if scorer.positive is None else scorer.labels[scorer.positive],
        tuning.decision.threshold,
        " and ".join(aims) or objective(metric, scorer),
        float(sides[:, 1:].sum() / sides.sum()),
        figures["recall"],
        figures["precision"],
        counts,
    )
