"""Where on the plane a classifier would predict each class."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from balanceflow.report.plotted_rows import RowSample

_GRID = 160


@dataclass(frozen=True)
class Window:
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def around(cls, points: RowSample) -> Window:
        """Everything, unless a few far rows would squeeze the others into a corner."""
        inner = np.nanquantile(points.xy, [0.01, 0.99], axis=0)
        span = inner[1] - inner[0]
        reach = np.where(span > 0, span / 3, np.inf)
        low = np.maximum(np.nanmin(points.xy, axis=0), inner[0] - reach)
        high = np.minimum(np.nanmax(points.xy, axis=0), inner[1] + reach)
        margin = np.maximum((high - low) / 20, np.maximum(np.abs(high) * 1e-12, 1e-150))
        return cls(low - margin, high + margin)

    def unit(self, xy: np.ndarray) -> np.ndarray:
        return np.asarray((xy - self.low) / (self.high - self.low))

    def hides(self, points: RowSample) -> int:
        return int((np.abs(self.unit(points.xy) - 0.5) > 0.5).any(axis=1).sum())


def class_chances(points: RowSample, window: Window) -> np.ndarray:
    """Each class's probability on a grid, by logistic regression on radial basis functions."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics.pairwise import rbf_kernel

    points = points.where(~points.is_removed & ~np.isnan(points.xy).any(axis=1))
    chances = np.zeros((_GRID**2, len(points.labels)))
    if len(np.unique(points.y)) > 1:

        def basis(unit: np.ndarray) -> np.ndarray:
            return np.hstack([4 * unit, rbf_kernel(unit, _grid(6), gamma=14)])

        # The weights undo the sample's favour to rare classes. Tripled, they weaken the penalty.
        model = LogisticRegression(max_iter=300).fit(
            basis(np.clip(window.unit(points.xy), -0.5, 1.5)),
            points.y,
            3 * points.weight / points.weight.mean(),
        )
        chances[:, model.classes_] = model.predict_proba(basis(_grid(_GRID)))
    return chances.reshape(_GRID, _GRID, -1)


def _grid(side: int) -> np.ndarray:
    steps = np.linspace(0, 1, side)
    return np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
