"""k-means SMOTE."""

from __future__ import annotations

from typing import Annotated

import balanceflow as bf
from balanceflow import lazy_numpy as np
from balanceflow.samplers.smote import Partners, interpolate


@bf.sampler("over", gathers=True, example="- kmeans_smote: {clusters: 20}")
def kmeans_smote(
    data: bf.Data,
    *,
    k: Partners = 2,
    clusters: Annotated[int, bf.Param("Clusters to cut all the rows into.", minimum=1)] = 8,
    threshold: Annotated[
        float,
        bf.Param("The share of a cluster that a class needs, to grow there.", minimum=0, maximum=1),
    ] = 0.5,
    exponent: Annotated[
        float | None,
        bf.Param("How much sparse clusters are favoured; else the feature count.", minimum=0),
    ] = None,
) -> bf.Resample:
    """SMOTE inside the clusters that a class dominates, and most in the sparsest of them.

    Last, Douzas and Bacao 2017.
    """
    everyone = data.rows()
    cluster, _ = data.clusters(everyone, clusters)
    power = max(len(data.number_columns), 1) if exponent is None else exponent
    new = []
    for label, n in data.quota.items():
        ours = data.y[everyone] == data.labels.index(label)
        sizes = np.bincount(cluster, ours)
        dominated = np.flatnonzero((sizes >= threshold * np.bincount(cluster)) & (sizes >= 2))
        groups = [everyone[ours & (cluster == each)] for each in dominated]
        if not groups:
            data.note(f"Class {label!r} dominates no cluster, so all its rows were used alike.")
            groups = [everyone[ours]]
        shares = np.bincount(data.in_proportion(_sparsity(data, groups, power), n))
        for rows, share in zip(groups, shares, strict=False):
            if share:
                if len(rows) <= k:
                    data.note(f"A cluster has too few rows of class {label!r} for {k} neighbours.")
                near = data.neighbors(rows, min(k, len(rows) - 1))
                new.append(interpolate(data, rows, near, data.evenly(len(rows), share)))
    return bf.Resample(add=new)


def _sparsity(data: bf.Data, groups: list[np.ndarray], power: float) -> np.ndarray:
    """Each group's mean distance between rows, to the given power, over its number of rows."""
    apart = np.array([data.mean_distance(rows) for rows in groups])
    if not apart.any():
        return np.ones(len(groups))
    return np.asarray((apart / apart.max()) ** power / [len(rows) for rows in groups])
