"""The `reweight` step."""

from __future__ import annotations

from typing import Annotated, Literal

import balanceflow as bf
from balanceflow import lazy_numpy as np


@bf.step("weights", main="method", example="- reweight: balanced")
def reweight(
    table: bf.Table,
    *,
    method: Annotated[
        Literal["balanced", "original"],
        bf.Param("Give all classes equal weight, or each the weight that it had before sampling."),
    ] = "balanced",
) -> np.ndarray:
    """Weight the training rows by class, instead of sampling or after it.

    The `weight` column is multiplied; where the recipe names none, `sample_weight` is added, and
    is 1 in held-out rows.
    """
    totals = np.bincount(table.y, table.sample_weight, len(table.labels))
    if method == "balanced":
        wanted = np.full(len(totals), totals.sum() / np.count_nonzero(totals))
    else:
        wanted = np.array([table.weight_before_sampling.get(x, 0) for x in table.labels])
    return np.asarray(
        np.divide(wanted, totals, out=np.ones(len(totals)), where=totals > 0)[table.y]
    )
