"""The value difference metric (Stanfill and Waltz 1986), under which SMOTE-N finds neighbours.

Two levels are close when they predict the classes alike. Each level is placed at its class shares,
which makes the metric a Euclidean distance.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from balanceflow.neighbors import Points
from balanceflow.table.matrix import Rows
from balanceflow.table.profile import Profile
from balanceflow.table.storage import Cells

_BELOW_FIRST_LEVEL = 2  # the codes of missing values and unseen levels are negative


def value_difference(
    cells: Cells, profile: Profile, y: np.ndarray
) -> Callable[[pd.DataFrame], Points]:
    classes = int(y.max()) + 1
    if profile.is_all_flags(cells):
        [flags] = cells.stretches(profile.flags)
        marked = flags.T @ (y[:, None] == np.arange(classes)).astype(np.float64)
        counts = np.array([marked, np.bincount(y) - marked])
        steps = np.subtract(*counts / np.maximum(counts.sum(axis=2, keepdims=True), 1))
        return partial(_sparse_points, profile=profile, steps=steps)
    stretches = cells.stretches(profile.level_codes)
    shares = {}
    for name in stretches[0]:
        levels = np.concatenate([codes[name] for codes in stretches]) + _BELOW_FIRST_LEVEL
        counts = np.bincount(levels * classes + y, minlength=(levels.max() + 1) * classes)
        counts = counts.reshape(-1, classes)
        shares[name] = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return partial(_points, profile=profile, shares=shares)


def _sparse_points(rows: Rows, profile: Profile, steps: np.ndarray) -> Points:
    """Each column is moved so that its unmarked level lies at 0, which changes no distance."""
    from scipy.sparse import csr_array

    moves = csr_array(
        (steps.ravel(), np.arange(steps.size), np.arange(0, steps.size + 1, steps.shape[1]))
    )
    return Points(profile.flags(rows) @ moves, 1.0, np.empty((len(rows), 0), np.int32), 1.0)


def _points(frame: pd.DataFrame, profile: Profile, shares: Mapping[str, np.ndarray]) -> Points:
    codes = profile.level_codes(frame)
    places = [shares[x].take(levels + _BELOW_FIRST_LEVEL, 0) for x, levels in codes.items()]
    numbers = np.hstack([np.empty((len(frame), 0)), *places])
    return Points(numbers, np.ones(numbers.shape[1]), np.empty((len(frame), 0), np.int32), 1.0)
