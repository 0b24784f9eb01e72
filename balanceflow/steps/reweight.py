"""The `reweight` step."""

from __future__ import annotations

from typing import Annotated, Literal

import balanceflow as bf
from balanceflow import lazy_numpy as np
from balanceflow import toolkit

_LEAST_WEIGHT = 1e-6
_STEPS_A_BANDWIDTH = 64


@bf.step("weights", main="method", example="- reweight: balanced")
def reweight(
    table: bf.Table,
    *,
    method: Annotated[
        Literal["balanced", "original", "density"],
        bf.Param(
            "Give all classes equal weight; each the weight that it had before sampling; or, for "
            "a continuous target, rare values more."
        ),
    ] = "balanced",
    alpha: Annotated[
        float, bf.Param("For `density`: how much less the commonest values weigh.", minimum=0)
    ] = 1.0,
) -> np.ndarray:
    """Weight the training rows by class, instead of sampling or after it.

    The `weight` column is multiplied; where the recipe names none, `sample_weight` is added, and
    is 1 in held-out rows. `density` is DenseWeight (Steininger et al. 2021).
    """
    if method == "density":
        weights = np.maximum(1 - alpha * _relative_density(table), _LEAST_WEIGHT)
        return np.asarray(weights / weights.mean())
    totals = np.bincount(table.y, table.sample_weight, len(table.labels))
    if method == "balanced":
        wanted = np.full(len(totals), totals.sum() / np.count_nonzero(totals))
    else:
        wanted = np.array([table.weight_before_sampling.get(x, 0) for x in table.labels])
    return np.asarray(
        np.divide(wanted, totals, out=np.ones(len(totals)), where=totals > 0)[table.y]
    )


def _relative_density(table: bf.Table) -> np.ndarray:
    """A Gaussian kernel estimate with Silverman's bandwidth, from 0 at its least to 1."""
    from scipy.ndimage import gaussian_filter1d

    if not table.is_continuous:
        raise bf.DataError(
            "`density` is for a continuous target.",
            "Add `rare` for one, or use `reweight: balanced`.",
        )
    values = toolkit.floats(table.column(table.target))
    bandwidth = 1.06 * values.std() * len(values) ** -0.2
    # On a fine grid, where each value is shared between the two points around it.
    place = (values - values.min()) / bandwidth * _STEPS_A_BANDWIDTH
    left, share = place.astype(np.int64), place % 1
    mass = np.bincount(np.r_[left, left + 1], np.r_[1 - share, share])
    grid = gaussian_filter1d(mass, _STEPS_A_BANDWIDTH, mode="constant", truncate=6)
    density = np.interp(place, np.arange(len(grid)), grid)
    return np.asarray((density - density.min()) / (np.ptp(density) or 1))
