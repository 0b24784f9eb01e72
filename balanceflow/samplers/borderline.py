"""SMOTE from the rows on a class's border."""

from __future__ import annotations

from typing import Annotated, Literal

import balanceflow as bf
from balanceflow import lazy_numpy as np
from balanceflow.samplers.margin import support_vectors
from balanceflow.samplers.smote import Partners, hard_or_all, interpolate

Judges = Annotated[
    int, bf.Param("Neighbours that judge whether a row is on the border.", minimum=1)
]


@bf.sampler("over", example="- borderline_smote: {variant: 2}")
def borderline_smote(
    data: bf.Data,
    *,
    variant: Annotated[
        Literal[1, 2],
        bf.Param("1 blends within the class; 2 also moves up to halfway towards other classes."),
    ] = 1,
    k: Partners = 5,
    m: Judges = 10,
) -> bf.Resample:
    """SMOTE from the rows in danger: at least half of their neighbours, but not all, are enemies.

    Han, Wang and Mao 2005.
    """
    new = []
    for label, n in data.quota.items():
        rows = data.rows(label)
        enemies = data.enemies(rows, m)
        in_danger = (enemies.mean(axis=1) >= 0.5) & ~enemies.all(axis=1)
        seeds = rows[hard_or_all(data, label, in_danger, "lies on a border")]
        near = data.neighbors(seeds, k, rows if variant == 1 else data.rows())
        blend = interpolate(data, seeds, near, data.evenly(len(seeds), n))
        towards_enemy = data.y[blend.other] != data.y[blend.base]
        new.append(bf.Blend(blend.base, blend.other, np.where(towards_enemy, 0.5, 1) * blend.t))
    return bf.Resample(add=new)


@bf.sampler("over", gathers=True, example="- svm_smote: {out_step: 0.3}")
def svm_smote(
    data: bf.Data,
    *,
    k: Partners = 5,
    m: Judges = 10,
    out_step: Annotated[
        float, bf.Param("Longest move outwards, as a share of the way to a neighbour.", minimum=0)
    ] = 0.5,
    c: Annotated[float, bf.Param("The SVM's penalty for a misplaced row.", above=0)] = 1.0,
) -> bf.Resample:
    """SMOTE from an SVM's support vectors: outwards where the class is safe, inwards elsewhere.

    Nguyen, Cooper and Kamei 2011. A move outwards that would leave a column's observed range
    goes inwards instead.
    """
    support = support_vectors(data, c)
    new = []
    for label, n in data.quota.items():
        rows = data.rows(label)
        usable = np.isin(rows, support)
        enemies = data.enemies(rows[usable], m)
        has_friend = ~enemies.all(axis=1)
        usable[usable] = has_friend
        seeds = rows[hard_or_all(data, label, usable, "is a support vector with a friend nearby")]
        enemies = enemies[has_friend] if usable.any() else data.enemies(seeds, m)
        safe = enemies.mean(axis=1) < 0.5
        pick = data.evenly(len(seeds), n)
        inward = interpolate(data, seeds, data.neighbors(seeds, k, rows), pick)
        out = np.flatnonzero(safe[pick])
        outward = bf.Blend(inward.base[out], inward.other[out], -out_step * inward.t[out])
        t = inward.t.copy()
        t[out] = np.where(_stays_in_range(data, outward), outward.t, t[out])
        new.append(bf.Blend(inward.base, inward.other, t))
    return bf.Resample(add=new)


def _stays_in_range(data: bf.Data, blend: bf.Blend) -> np.ndarray:
    base = data.numbers(blend.base)
    reached = base + blend.t[:, None] * (data.numbers(blend.other) - base)
    low, high = data.ranges
    return np.asarray(((low <= reached) & (reached <= high)).all(axis=1))
