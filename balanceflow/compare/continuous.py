"""Scores predictions of a continuous target. Rows count by their weights."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from balanceflow.compare.metrics import Truth
from balanceflow.errors import DataError
from balanceflow.table.rare import RareTarget


@dataclass(frozen=True)
class ErrorScorer:
    rare: RareTarget
    """Fitted to all the training rows, so that every fold is held to the same measure."""
    labels = ("common", "low", "high")

    def errors(self, truth: Truth, values: np.ndarray) -> dict[str, float]:
        """SERA (Ribeiro and Moniz 2020) is the area under the squared error by least relevance.

        A row counts up to its own relevance, so the area is the sum of that times its error.
        """
        errors, (weights, rare, relevant) = values - truth.y, self._weights(truth)
        found = {"sera": relevant @ errors**2}
        for suffix, counted in ("", weights), ("_rare", rare):
            found[f"mae{suffix}"] = np.average(abs(errors), weights=counted)
            found[f"rmse{suffix}"] = np.sqrt(np.average(errors**2, weights=counted))
        found["bias_common"] = np.average(errors, weights=weights - rare)
        (own, both), (_, other) = np.cov(rankdata([truth.y, values], axis=1), aweights=weights)
        found["rank_correlation"] = both / (np.sqrt(own * other) or 1) * (np.ptp(values) > 0)
        return {name: float(value) for name, value in found.items()}

    def by_chance(self, truth: Truth) -> dict[str, float]:
        """Each metric for the constant that suits it best, which is a weighted mean or median."""
        y, counted = truth.y, self._weights(truth)
        constants = [np.average(y, weights=x) for x in counted]
        constants += [np.quantile(y, 0.5, weights=x, method="inverted_cdf") for x in counted]
        tried = [self.errors(truth, np.full(len(y), each)) for each in constants]
        return {name: min(each[name] for each in tried) for name in tried[0]}

    def luck(self, y: np.ndarray) -> float:
        """The standard error of `rank_correlation` on noise, with its variance doubled by folds."""
        return float(np.sqrt(2 / (len(y) - 1)))

    def _weights(self, truth: Truth) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """With a mean of 1; of the rare rows alone; and times the relevance."""
        y, weights = truth.y, truth.weights / truth.weights.mean()
        rare = weights * ((y < self.rare.below) | (y > self.rare.above))
        if not (rare.any() and (weights - rare).any()):
            raise DataError(
                "The scored rows lack rare values or common ones, or those have no weight.",
                "Hold out more rows, move the limits of `rare`, or remove the rows of weight 0.",
            )
        return weights, rare, weights * self.rare.relevance(y)
