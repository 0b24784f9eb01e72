"""Scores a candidate as it would be deployed, from its predictions for all the folds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from balanceflow.compare.continuous import ErrorScorer
from balanceflow.compare.metrics import BLIND_TO_THRESHOLD, Scorer
from balanceflow.compare.results import CandidateResult, ErrorPoint, OperatingPoint
from balanceflow.compare.trial import Prediction, Setup
from balanceflow.estimators.thresholds import Decision


def deployed(
    entry: CandidateResult, predictions: Sequence[Prediction], setup: Setup
) -> Iterator[CandidateResult]:
    """Each fold is calibrated and decided by what the other folds show, so nothing is refitted.

    `none` is given twice: deciding as it was fitted, and as `threshold`, as it was tuned.
    """
    scorer, folds, scores, counts = setup.scorer, setup.folds, [], np.zeros(())
    if isinstance(scorer, ErrorScorer):  # its predictions are used as they are
        yield replace(
            entry, scores=tuple(replace(x.score, deployed=x.score.metrics) for x in predictions)
        )
        return
    for index, each in enumerate(predictions):
        first = index - index % folds.count
        others = [n for n in range(first, first + folds.count) if n != index]
        if folds.layout.moment is not None:  # the earlier periods; the first has to use the next
            others = others[: max(index, 1)]
        decision = decision_of([predictions[n] for n in others], scorer)
        predicted = decision.apply(calibrated := decision.calibration.apply(each.outputs))
        confusion = scorer.confusion(each.truth, predicted)
        spent = scorer.spent(predicted, each.truth.weights)
        figures = each.score.metrics | scorer.of_probabilities(each.truth, calibrated)
        figures |= scorer.of_decisions(confusion)
        scores.append(replace(each.score, deployed=figures, setting=decision.setting, spent=spent))
        counts = counts + confusion / len(folds.assignments)
    if entry.name == "none":
        usual = sum(scorer.confusion(x.truth, x.outputs.argmax(axis=1)) for x in predictions)
        plain = tuple(replace(x, deployed=x.metrics | _blind(x.deployed)) for x in scores)
        yield replace(entry, scores=plain, confusion=np.divide(usual, len(folds.assignments)))
        entry = replace(entry, candidate=replace(entry.candidate, name="threshold"))
        scores = [replace(x, metrics=x.deployed | _blind(x.metrics)) for x in scores]
    yield replace(entry, scores=tuple(scores), confusion=counts)


def _blind(figures: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in figures.items() if name in BLIND_TO_THRESHOLD}


def decision_of(predictions: Sequence[Prediction], scorer: Scorer) -> Decision:
    parts = zip(*((x.outputs, *x.truth) for x in predictions), strict=True)
    return scorer.fit(*map(np.concatenate, parts))


def operating_point(
    entry: CandidateResult, decision: Decision | None, setup: Setup
) -> OperatingPoint | ErrorPoint:
    scorer, counts, weighted = setup.scorer, entry.confusion, setup.plan.weight is not None
    if isinstance(scorer, ErrorScorer):
        errors = {name: float(entry.deployed(name).mean()) for name in entry.scores[0].deployed}
        return ErrorPoint(entry.model, entry.name, errors, weighted)
    assert decision is not None and counts is not None
    figures, sides = scorer.of_decisions(counts), scorer.sides(counts)
    aims = ["the costs"] * bool(scorer.costs) + ["the budget"] * bool(scorer.budget)
    return OperatingPoint(
        entry.model,
        entry.name,
        None if scorer.positive is None else scorer.labels[scorer.positive],
        decision.threshold,
        " and ".join(aims) or scorer.metric,
        float(sides[:, 1:].sum() / sides.sum()),
        figures["recall"],
        figures["precision"],
        counts,
        weighted,
    )
