"""What a comparison found. The terminal, the JSON and the report all show this."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from balanceflow.compare.candidates import Candidate
from balanceflow.compare.trial import Score

Verdict = Literal["better", "tie", "worse"]


@dataclass(frozen=True)
class Difference:
    """A candidate's score minus another's on the same folds, with its interval."""

    mean: float
    low: float
    high: float
    verdict: Verdict


@dataclass(frozen=True)
class CandidateResult:
    """One candidate under one model: scored on every fold, or else failed."""

    candidate: Candidate
    model: str
    scores: tuple[Score, ...] = ()
    failure: str | None = None
    difference: Difference | None = None
    """From `none`, in the ranking metric."""

    @property
    def name(self) -> str:
        return self.candidate.name

    def values(self, metric: str) -> np.ndarray:
        return np.array([score.metrics[metric] for score in self.scores])

    def mean(self, metric: str) -> float:
        return float(self.values(metric).mean())

    @property
    def setting(self) -> float | None:
        """For `threshold`, the median of what the folds chose."""
        chosen = [score.setting for score in self.scores if score.setting is not None]
        return float(np.median(chosen)) if chosen else None

    def as_json(self) -> dict[str, Any]:
        return {
            "candidate": self.name,
            "model": self.model,
            "samplers": self.candidate.written,
            "failure": self.failure,
            "metrics": {
                metric: {
                    "mean": self.mean(metric),
                    "std": float(self.values(metric).std(ddof=1)),
                    "folds": self.values(metric).tolist(),
                }
                for metric in (self.scores[0].metrics if self.scores else ())
            },
            "difference": self.difference and asdict(self.difference),
            "train_rows": [score.train_rows for score in self.scores],
            "setting": self.setting,
        }


@dataclass(frozen=True)
class Recommendation:
    candidate: str
    model: str
    headline: str
    reason: str
    advice: str
    yaml: str | None
    """Lines for the recipe's `steps`; None where a baseline wins."""
    by_model: dict[str, str]


@dataclass(repr=False)
class Judgement:
    metric: str
    classes: dict[str, int]
    """The rows that were cut into folds, by label."""
    positive: str | None
    """None where several classes are averaged."""
    folds: int
    repeats: int
    cut: str
    """How the folds were cut, in words."""
    entries: list[CandidateResult]
    """Model by model, the best first."""
    recommendation: Recommendation
    notes: list[str]
    outputs: list[Path] = field(default_factory=list)

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(entry.model for entry in self.entries))

    def of_model(self, model: str) -> list[CandidateResult]:
        return [entry for entry in self.entries if entry.model == model]

    @property
    def method(self) -> str:
        rows, times = sum(self.classes.values()), f", cut {self.repeats} times" * (self.repeats > 1)
        scored = (
            f"Scores are averaged over {len(self.classes)} classes."
            if self.positive is None
            else f"The positive class is {self.positive!r} ({self.classes[self.positive]:,} rows)."
        )
        return f"{self.folds} folds of {rows:,} training rows, {self.cut}{times}. {scored}"

    def as_json(self) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "classes": self.classes,
            "positive": self.positive,
            "folds": self.folds,
            "repeats": self.repeats,
            "results": [entry.as_json() for entry in self.entries],
            "recommendation": asdict(self.recommendation),
            "notes": self.notes,
            "outputs": [str(path) for path in self.outputs],
        }

    def __repr__(self) -> str:
        return f"Judgement({self.recommendation.headline!r})"


def digits(metric: str) -> int:
    """Brier scores of a rare class are tiny."""
    return 4 if metric == "brier" else 3
