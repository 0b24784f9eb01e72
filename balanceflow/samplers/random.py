"""Samplers that pick rows by chance alone."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

import balanceflow as bf
from balanceflow import lazy_numpy as np


def _only_copies(given: Mapping[str, Any]) -> bool:
    return not given["shrinkage"]


@bf.sampler("over", blends=False, at_random=_only_copies, example="- random_over: {ratio: 0.5}")
def random_over(
    data: bf.Data,
    *,
    shrinkage: Annotated[
        float,
        bf.Param("Noise on the copies' numbers: 0 for none, 1 for the usual amount.", minimum=0),
    ] = 0.0,
) -> bf.Resample:
    """Repeat rows of the smaller classes, each equally often.

    With `shrinkage` this is the smoothed bootstrap, with a normal kernel as in ROSE (Menardi and
    Torelli 2014). Values stay within their column's observed range.
    """
    new = []
    for label, n in data.quota.items():
        rows = data.rows(label)
        noise = _kernel_noise(data, rows, n, shrinkage) if shrinkage else None
        new.append(bf.Copy(rows[data.evenly(len(rows), n)], noise))
    return bf.Resample(add=new)


def _kernel_noise(data: bf.Data, rows: np.ndarray, n: int, shrinkage: float) -> np.ndarray:
    # In units of a power of two near each column's size, no square overflows or vanishes.
    _, size = np.frexp(np.abs(data.ranges).max(axis=0))
    numbers = np.ldexp(data.numbers(rows), -size)
    width = numbers.shape[1]
    bandwidth = (4 / ((width + 2) * len(rows))) ** (1 / (width + 4))
    spread = (numbers - numbers[0]).std(axis=0)
    with np.errstate(over="ignore"):
        noise = data.rng.standard_normal((n, width)) * (shrinkage * bandwidth * spread)
        return np.asarray(np.nan_to_num(np.ldexp(noise, size)))


@bf.sampler("under", at_random=True, example="- random_under: {ratio: 0.25}")
def random_under(
    data: bf.Data,
    *,
    replacement: Annotated[bool, bf.Param("Let a row be drawn more than once.")] = False,
) -> bf.Resample:
    """Keep a random choice of the larger classes' rows.

    A row drawn again under `replacement` becomes a new row, a copy of the real one.
    """
    keep, repeats = [], []
    for label, n in data.quota.items():
        drawn = data.rng.choice(data.rows(label), n, replace=replacement)
        rows, times = np.unique(drawn, return_counts=True)
        keep.append(rows)
        repeats.append(bf.Copy(np.repeat(rows, times - 1)))
    return bf.Resample(np.concatenate(keep), repeats)
