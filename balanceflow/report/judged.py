"""The page's sections about a comparison."""

from __future__ import annotations

from typing import Any

import numpy as np

from balanceflow.compare.candidates import one_line
from balanceflow.compare.metrics import BLIND_TO_THRESHOLD, LOWER_IS_BETTER, RECALLS
from balanceflow.compare.results import CandidateResult, Judgement, digits
from balanceflow.report.drawing import Line, lines_picture
from balanceflow.report.palette import INK, OTHER, SERIES


def judgement_view(judgement: Judgement) -> dict[str, Any]:
    advice, classes = judgement.recommendation, judgement.classes
    # `threshold` has the probabilities of `none`, and so its curves.
    ranked = [x.name for x in judgement.of_model(advice.model) if x.scores]
    drawn = [name for name in ranked if name not in ("none", "threshold")]
    colours = {"none": INK, **dict(zip(drawn, SERIES, strict=False))}
    positive, rows = judgement.positive, sum(classes.values())
    by_luck = 1 / len(classes) if positive is None else classes[positive] / rows
    gaps = [entry.difference for entry in judgement.entries if entry.difference]
    ends = [0, *(gap.low for gap in gaps), *(gap.high for gap in gaps)]
    low, span = min(ends), max(ends) - min(ends)
    return {
        "judgement": judgement,
        "metrics": {name: digits(name) for name in judgement.entries[0].scores[0].metrics},
        "lower_is_better": judgement.metric in LOWER_IS_BETTER,
        "blind_to_threshold": judgement.metric in BLIND_TO_THRESHOLD,
        "position": lambda value: f"{2 + 96 * (value - low) / span if span else 50:.1f}%",
        "samplers_of": lambda entry: ", ".join(map(one_line, entry.candidate.written)),
        "curve_colours": colours,
        "curves": {x: _curves(judgement.of_model(x), colours, by_luck) for x in judgement.models},
    }


def _curves(
    entries: list[CandidateResult], colours: dict[str, str], by_luck: float
) -> dict[str, Any]:
    by_name = {entry.name: entry for entry in entries if entry.scores}
    precision: list[Line] = []
    calibration: list[Line] = []
    expected = {}
    for name in filter(by_name.__contains__, colours):
        curves = [score.curves for score in by_name[name].scores]
        precision.append((RECALLS, np.mean([x.precision for x in curves], axis=0), colours[name]))
        rows, chances, hits = _merged(np.sum([x.calibration for x in curves], axis=0))
        calibration.append((chances / rows, hits / rows, colours[name]))
        expected[name] = chances.sum() / hits.sum()
    edge = np.array([0, 1])
    return {
        "precision": lines_picture(precision, (edge, np.full(2, by_luck), OTHER), marked=False),
        "calibration": lines_picture(calibration, (edge, edge, OTHER), marked=True),
        "expected": expected,
    }


def _merged(tenths: np.ndarray) -> np.ndarray:
    """Joins bins, from the top, until each has rows enough that its share is more than noise."""
    enough = np.clip(tenths[2].sum() / 2, 5, 40)
    bins: list[np.ndarray] = []
    for tenth in tenths.T[::-1]:
        if bins and (bins[-1][0] < enough or not tenth[0]):
            bins[-1] = bins[-1] + tenth
        else:
            bins.append(tenth)
    return np.array(bins).T
