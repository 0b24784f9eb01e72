"""What a sampler returns. Rows are named by their positions in the table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Copy:
    """One new row for each of `base`."""

    base: np.ndarray
    noise: np.ndarray | None = None
    """Added to the copies: a row for each, and a column for each of `Data.number_columns`."""
    target_noise: np.ndarray | None = None
    """Added to a continuous target, one value for each copy."""


@dataclass(frozen=True)
class Blend:
    """New rows at `base + t * (other - base)`. What cannot be blended comes from `base`."""

    base: np.ndarray
    other: np.ndarray
    t: np.ndarray
    voters: np.ndarray | None = None
    """For each new row, the rows whose commonest level it takes in each category."""


@dataclass(frozen=True)
class Mean:
    """One new row for each of `base`, whose numbers are the mean of a group of rows."""

    base: np.ndarray
    members: np.ndarray
    groups: np.ndarray
    """For each of `members`, the index in `base` of the new row that it counts towards."""


@dataclass(frozen=True)
class Given:
    """New rows with explicit values in some features. The other cells come from `base`."""

    base: np.ndarray
    values: Mapping[str, np.ndarray]


Batch = Copy | Blend | Mean | Given


@dataclass(frozen=True)
class Resample:
    keep: np.ndarray | Sequence[np.ndarray] | None = None
    """The rows that stay: positions, in one array or several, or a mask. `None` keeps all.

    An under-sampler need not list the classes that are not in its quota. Only for a `verbatim`
    sampler does the order count, and there the rows of `add` are listed too.
    """
    add: Sequence[Batch] = ()
