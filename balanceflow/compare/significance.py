"""Tells real differences between candidates from noise, and picks the winner."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from balanceflow.compare.metrics import BLIND_TO_THRESHOLD, LOWER_IS_BETTER
from balanceflow.compare.results import CandidateResult, Difference, Verdict, digits

_RISK = 0.05
"""That any candidate which is no better than `none` is called better."""


@dataclass(frozen=True)
class Referee:
    metric: str
    overlap: float
    """A fold's validation rows for each of its training rows."""
    rivals: int
    """How many differences from `none` are looked at together."""

    @classmethod
    def among(cls, entries: Sequence[CandidateResult], metric: str, overlap: float) -> Referee:
        same = {"none", "threshold"} if metric in BLIND_TO_THRESHOLD else {"none"}
        return cls(metric, overlap, sum(x.name not in same for x in entries if x.scores))

    def merit(self, entry: CandidateResult) -> float:
        return self._sign * entry.mean(self.metric) if entry.scores else -np.inf

    def difference(self, ours: np.ndarray, theirs: np.ndarray) -> Difference:
        """The corrected resampled t interval (Nadeau and Bengio 2003), widened after Bonferroni."""
        gaps = ours - theirs
        mean, folds = float(gaps.mean()), len(gaps)
        error = np.sqrt((1 / folds + self.overlap) * gaps.var(ddof=1))
        reach = float(stdtrit(folds - 1, 1 - _RISK / max(self.rivals, 2)) * error)
        verdict: Verdict = "tie"
        # However steady, a gain that does not show in the printed digits is none.
        if abs(mean) > reach and round(mean, digits(self.metric)):
            verdict = "better" if self._sign * mean > 0 else "worse"
        return Difference(mean, mean - reach, mean + reach, verdict)

    def ranked(self, entries: Sequence[CandidateResult]) -> list[CandidateResult]:
        """One model's entries with their differences from `none`: best first, failures last."""
        none = next(entry for entry in entries if entry.name == "none")
        judged = [
            replace(entry, difference=self._between(entry, none))
            if entry.scores and entry is not none
            else entry
            for entry in entries
        ]
        return sorted(judged, key=lambda entry: (-self.merit(entry), entry.candidate.complexity))

    def winner(self, ranked: Sequence[CandidateResult]) -> CandidateResult:
        """Of those that clearly beat `none`, the simplest that ties with the best; else `none`."""
        better = [x for x in ranked if x.difference and x.difference.verdict == "better"]
        if not better:
            return next(entry for entry in ranked if entry.name == "none")
        tied = [x for x in better if self._between(x, better[0]).verdict != "worse"]
        return min(tied, key=lambda entry: entry.candidate.complexity)

    def _between(self, one: CandidateResult, other: CandidateResult) -> Difference:
        return self.difference(one.values(self.metric), other.values(self.metric))

    @property
    def _sign(self) -> int:
        return -1 if self.metric in LOWER_IS_BETTER else 1
