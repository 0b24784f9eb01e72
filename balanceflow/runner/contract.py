"""Checks the rows that a step names. Built-in and third-party steps are held to the same terms."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from balanceflow.api.data import Data
from balanceflow.runner.context import Context
from balanceflow.table.decisions import Batch, Blend, Copy, Given, Mean, Resample, parent_fields

SPARED = "Class {label!r} kept the rows that the cleaner chose, since `classes` spares it."


def checked_positions(value: object, size: int, what: str, context: Context) -> np.ndarray:
    positions = np.asarray(value)
    if positions.size and positions.dtype.kind not in "iu":
        raise context.breach(f"{what} must be row positions, not {positions.dtype} values")
    if positions.size and (positions.min() < 0 or positions.max() >= size):
        bad = positions.min() if positions.min() < 0 else positions.max()
        raise context.breach(f"{what} holds position {bad}, and the table has {size:,} rows")
    return positions.astype(np.int64, copy=False)


def checked_selection(value: object, size: int, what: str, context: Context) -> np.ndarray:
    """Distinct positions, from positions or from a mask over the table."""
    chosen = np.asarray(value)
    if chosen.ndim != 1 or (chosen.dtype == bool and len(chosen) != size):
        raise context.breach(f"{what} must be positions, or a mask over all {size:,} rows")
    if chosen.dtype == bool:
        return np.flatnonzero(chosen)
    positions = checked_positions(chosen, size, what, context)
    seen = np.zeros(size, bool)
    seen[positions] = True
    if np.count_nonzero(seen) < len(positions):
        raise context.breach(f"{what} lists a row twice; a repeat is a new row, made with Copy")
    return positions


def checked_decision(
    result: object, data: Data, context: Context
) -> tuple[np.ndarray, list[Batch]]:
    """The rows to remove and the batches to add."""
    keep, batches = _checked_parts(result, data, context)
    if data.whole is not data:
        _check_stratum(batches, data.rows(), context)
    removed = _removed_rows(keep, data, context)
    lost = np.bincount(data.y[removed], minlength=len(data.labels))
    added = np.zeros_like(lost)
    for batch in batches:
        added += np.bincount(data.y[batch.base], minlength=len(data.labels))
    for code, label in enumerate(data.labels):
        _check_counts(label, int(lost[code]), int(added[code]), data, context)
    return removed, batches


def checked_verbatim(
    result: object, data: Data, context: Context
) -> tuple[np.ndarray, list[Batch]]:
    """The rows that come out, in order, the added ones among them; and the batches to add."""
    keep, batches = _checked_parts(result, data, context)
    size = len(data.y) + sum(len(batch.base) for batch in batches)
    if keep is None:
        return np.arange(size), batches
    return checked_selection(keep, size, "`keep`", context), batches


def _checked_parts(result: object, data: Data, context: Context) -> tuple[object, list[Batch]]:
    if not isinstance(result, Resample):
        raise context.breach(f"a sampler returns Resample, not {type(result).__name__}")
    given = result.add if isinstance(result.add, Iterable) else [result.add]
    batches = [_checked_batch(batch, data, context) for batch in given]
    return result.keep, [batch for batch in batches if len(batch.base)]


def _check_stratum(batches: list[Batch], stratum: np.ndarray, context: Context) -> None:
    for batch in batches:
        for name, rows in parent_fields(batch).items():
            if (stratum.take(np.searchsorted(stratum, rows), mode="clip") != rows).any():
                raise context.breach(
                    f"`{type(batch).__name__}.{name}` holds a row from outside the stratum"
                )


def _removed_rows(keep: object, data: Data, context: Context) -> np.ndarray:
    if keep is None:
        return np.empty(0, np.int64)
    if isinstance(keep, list | tuple) and keep and all(np.ndim(each) == 1 for each in keep):
        keep = np.concatenate(keep)  # an array for each class, as `add` has a batch for each
    kept = checked_selection(keep, len(data.y), "`keep`", context)
    removed = data.without(kept)
    if context.planned.step.kind == "over":
        return removed
    if context.planned.step.kind == "cleaning":
        return _without_spared(removed, data, context)
    listed = np.bincount(data.y[kept], minlength=len(data.labels)) > 0
    answered_for = listed | [label in data.quota for label in data.labels]
    return removed[answered_for[data.y[removed]]]


def _without_spared(removed: np.ndarray, data: Data, context: Context) -> np.ndarray:
    """The core adds the parameter `classes`, so it holds even where a cleaner ignores it."""
    may_go = np.array([label in data.classes for label in data.labels])[data.y[removed]]
    for code in np.unique(data.y[removed[~may_go]]):
        context.note(SPARED, label=data.labels[code])
    return removed[may_go]


def _check_counts(label: str, lost: int, added: int, data: Data, context: Context) -> None:
    kind, before = context.planned.step.kind, data.counts.get(label, 0)
    if kind == "cleaning":
        if added:
            raise context.breach("a cleaner may not add rows")
    elif kind == "over":
        if lost:
            raise context.breach("an over-sampler may not remove rows")
        if added != (wanted := data.quota.get(label, 0)):
            raise context.breach(f"it added {added:,} rows of class {label!r}, not {wanted:,}")
    elif (after := before - lost + added) != (wanted := data.quota.get(label, before)):
        raise context.breach(
            f"it left {after:,} rows of class {label!r}, not {wanted:,} "
            "(an under-sampler's quota is the rows to end with)"
        )


def _checked_batch(batch: object, data: Data, context: Context) -> Batch:
    if not isinstance(batch, Batch):
        raise context.breach(f"`add` holds {type(batch).__name__}, not Copy, Blend, Mean or Given")
    kind = type(batch).__name__
    positions: dict[str, Any] = {
        name: checked_positions(rows, len(data.y), f"`{kind}.{name}`", context)
        for name, rows in parent_fields(batch).items()
    }
    batch = replace(batch, **positions)
    if np.ndim(batch.base) != 1:
        raise context.breach(f"`{kind}.base` must be a flat array of positions")
    rows = len(batch.base)

    def shaped(name: str, value: object, *shape: int, dtype: type | None = None) -> np.ndarray:
        array: np.ndarray = np.asarray(value, dtype)
        if array.shape != shape:
            raise context.breach(f"`{kind}.{name}` has shape {array.shape}, not {shape}")
        if dtype is float and not np.isfinite(array).all():
            raise context.breach(f"`{kind}.{name}` holds values that are not finite")
        return array

    if isinstance(batch, Blend):
        shaped("other", batch.other, rows)
        if batch.voters is not None:
            shaped("voters", batch.voters, rows, max(np.atleast_1d(batch.voters).shape[-1], 1))
        t = np.full(rows, batch.t) if np.ndim(batch.t) == 0 else batch.t
        return replace(batch, t=shaped("t", t, rows, dtype=float))
    if isinstance(batch, Mean):
        groups = checked_positions(batch.groups, rows, "`Mean.groups`", context)
        shaped("members", batch.members, groups.size)
        if not np.bincount(shaped("groups", groups, groups.size), minlength=rows).all():
            raise context.breach("a `Mean` row has no members")
        return replace(batch, groups=groups)
    if isinstance(batch, Given):
        if not hasattr(batch.values, "items"):
            raise context.breach("`Given.values` must map column names to arrays")
        if strays := sorted(set(batch.values) - set(data.features), key=str):
            raise context.breach(f"`Given.values` names {strays[0]!r}, which is not a feature")
        values = {name: shaped(f"values[{name!r}]", v, rows) for name, v in batch.values.items()}
        return replace(batch, values=values)
    assert isinstance(batch, Copy)
    if batch.target_noise is not None:
        batch = replace(
            batch, target_noise=shaped("target_noise", batch.target_noise, rows, dtype=float)
        )
    if batch.noise is None:
        return batch
    width = len(data.number_columns)
    return replace(batch, noise=shaped("noise", batch.noise, rows, width, dtype=float))
