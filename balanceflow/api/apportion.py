"""Shares a whole number out exactly."""

from __future__ import annotations

import numpy as np


def apportion(n: int, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Whole shares that sum to `n`: each its exact share, rounded up or down without bias."""
    weights = np.asarray(weights)
    if weights.dtype.kind == "f":
        weights = np.rint(weights / weights.sum() * 2**30)
    order = rng.permutation(len(weights))
    running = np.cumsum(weights[order].astype(np.int64))
    shares = np.empty(len(weights), np.int64)
    shares[order] = np.diff((running * n + rng.integers(running[-1])) // running[-1], prepend=0)
    return shares
