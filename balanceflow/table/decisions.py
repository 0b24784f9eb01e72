"""What a sampler returns, and how its batches are cut and joined. Rows are table positions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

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


def is_plain_blend(batch: Batch) -> bool:
    return isinstance(batch, Blend) and batch.voters is None


def is_plain_copy(batch: Batch) -> bool:
    return isinstance(batch, Copy) and batch.noise is None


def chooses_levels(batch: Batch) -> bool:
    """Whether a category can differ from the base row's."""
    return isinstance(batch, Given) or getattr(batch, "voters", None) is not None


def merged_batches(batches: Sequence[Batch]) -> list[Batch]:
    """The batches joined by kind and shape: thousands of small ones would be slow to build."""
    alike: dict[object, list[Any]] = {}
    for batch in batches:
        shapes = tuple(np.shape(value)[1:] for value in vars(batch).values())
        names = tuple(batch.values) if isinstance(batch, Given) else ()
        alike.setdefault((type(batch), shapes, names), []).append(batch)
    return [_joined(group) for group in alike.values()]


def _joined(batches: list[Any]) -> Batch:
    first = batches[0]
    if len(batches) == 1:
        return cast(Batch, first)
    fields: dict[str, Any] = {
        name: np.concatenate([vars(batch)[name] for batch in batches])
        for name, value in vars(first).items()
        if isinstance(value, np.ndarray)
    }
    if isinstance(first, Mean):
        starts = np.cumsum([0, *(len(batch.base) for batch in batches[:-1])])
        fields["groups"] += np.repeat(starts, [len(batch.groups) for batch in batches])
    if isinstance(first, Given):
        fields["values"] = {
            name: np.concatenate([batch.values[name] for batch in batches]) for name in first.values
        }
    return replace(first, **fields)


def piece_of(batch: Batch, rows: Any) -> Batch:
    """`rows` is a slice or, for any batch but a `Mean`, a mask."""
    if isinstance(batch, Mean):
        inside = (batch.groups >= rows.start) & (batch.groups < rows.stop)
        return Mean(batch.base[rows], batch.members[inside], batch.groups[inside] - rows.start)
    if isinstance(batch, Given):
        return Given(batch.base[rows], {name: v[rows] for name, v in batch.values.items()})
    return replace(batch, **{name: v[rows] for name, v in vars(batch).items() if v is not None})


def parent_fields(batch: Batch) -> dict[str, np.ndarray]:
    """The fields of a batch that hold table positions."""
    fields = {name: vars(batch).get(name) for name in ("base", "other", "voters", "members")}
    return {name: rows for name, rows in fields.items() if rows is not None}


def parents_only(batch: Batch) -> Blend | Copy:
    """All that provenance tells of it."""
    return replace(batch, voters=None) if isinstance(batch, Blend) else Copy(batch.base)
