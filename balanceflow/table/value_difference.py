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
from balanceflow.table.cells import Cells
from balanceflow.table.features import Features

_BELOW_FIRST_LEVEL = 2  # the codes of gaps and unseen levels are negative


def value_difference(
    cells: Cells, features: Features, y: np.ndarray
) -> Callable[[pd.DataFrame], Points]:
    stretches = cells.collect(features.level_codes)
    classes = int(y.max()) + 1
    shares = {}
    for name in stretches[0]:
        levels = np.concatenate([codes[name] for codes in stretches]) + _BELOW_FIRST_LEVEL
        counts = np.bincount(levels * classes + y, minlength=(levels.max() + 1) * classes)
        counts = counts.reshape(-1, classes)
        shares[name] = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return partial(_points, features=features, shares=shares)


def _points(frame: pd.DataFrame, features: Features, shares: Mapping[str, np.ndarray]) -> Points:
    codes = features.level_codes(frame)
    places = [shares[name][levels + _BELOW_FIRST_LEVEL] for name, levels in codes.items()]
    numbers = np.hstack([np.empty((len(frame), 0)), *places])
    return Points(numbers, np.ones(numbers.shape[1]), np.empty((len(frame), 0), np.int32), 1.0)
