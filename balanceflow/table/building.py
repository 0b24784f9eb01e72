"""Turns a sampler's decisions into cells. All samplers get every column type from here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from balanceflow.table.columns import as_decimal
from balanceflow.table.decisions import Batch, Blend, Copy, Given, Mean
from balanceflow.table.profile import Number, Profile
from balanceflow.table.storage import Derivation
from balanceflow.table.voting import elected_rows

_ROWS_AT_A_TIME = 250_000
_CELLS_AT_A_TIME = 16_000_000


class MisfitValues(Exception):
    """Given values that their column cannot hold."""


def derivations(
    batch: Batch, columns: int, profile: Profile | None, fixed: Sequence[str] = ()
) -> Iterator[Derivation]:
    """How to build the batch, piece by piece. The `fixed` columns always come from the base row.

    Without a `profile`, the rows are plain copies but for any `Given` values, taken as they are.
    """
    step = min(_ROWS_AT_A_TIME, 1 + _CELLS_AT_A_TIME // columns)
    for start in range(0, len(batch.base), step):
        parents, piece = _among_own_parents(_piece(batch, slice(start, start + step)))
        make = partial(_build, batch=piece, profile=profile, fixed=fixed)
        yield Derivation(parents, make, len(piece.base))


def is_plain_copy(batch: Batch) -> bool:
    return isinstance(batch, Copy) and batch.noise is None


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


def _piece(batch: Batch, rows: slice) -> Batch:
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


def _among_own_parents(batch: Batch) -> tuple[np.ndarray, Batch]:
    fields = parent_fields(batch)
    parents = np.sort(pd.unique(np.concatenate([rows.ravel() for rows in fields.values()])))
    index = pd.Index(parents)
    moved = {name: index.get_indexer(v.ravel()).reshape(v.shape) for name, v in fields.items()}
    return parents, replace(batch, **moved)


def _build(
    parents: pd.DataFrame, batch: Batch, profile: Profile | None, fixed: Sequence[str]
) -> pd.DataFrame:
    if is_plain_copy(batch):
        return parents.take(batch.base).reset_index(drop=True)
    donors = {}
    if profile and isinstance(batch, Blend) and batch.voters is not None:
        donors = elected_rows(parents, profile, batch.base, batch.voters)
    blended = profile.blended if profile else {}
    cells = dict(parents.items())
    for name in cells.keys() - (blended.keys() - set(fixed)):
        cells[name] = _taken(cells[name], donors.get(name, batch.base))
    for index, (name, number) in enumerate(blended.items()):
        if name in fixed:
            continue
        values = np.ascontiguousarray(number.read(cells[name]))
        base = values[batch.base]
        with np.errstate(invalid="ignore", over="ignore"):
            wanted = _wanted_values(batch, name, index, number, values, base)
        cells[name] = _placed(wanted, base, cells[name], batch.base, number)
    if isinstance(batch, Given):
        for name in sorted(batch.values.keys() - blended.keys() - set(fixed)):
            cells[name] = _as_given(batch.values[name], cells[name])
    return pd.DataFrame(cells, copy=False)


def _taken(column: pd.Series, rows: np.ndarray) -> pd.Series:
    return pd.Series(column.array.take(rows), dtype=column.dtype, name=column.name, copy=False)


def _wanted_values(
    batch: Batch, name: str, index: int, number: Number, values: np.ndarray, base: np.ndarray
) -> np.ndarray:
    """A number column's new values; not finite where the base row's cell must be copied."""
    if isinstance(batch, Blend):
        return base + batch.t * (values[batch.other] - base)
    if isinstance(batch, Copy):
        return base if batch.noise is None else base + batch.noise[:, index]
    if isinstance(batch, Given):
        given = batch.values.get(name)
        if given is None:
            return base
        try:
            return number.read(pd.Series(given))
        except (TypeError, ValueError) as error:
            raise MisfitValues(f"the values given for {name!r} do not fit: {error}") from error
    # Averaging the differences from the base keeps equal values exact.
    moves = values[batch.members] - base[batch.groups]
    known = np.isfinite(moves)
    total = np.bincount(batch.groups[known], moves[known], len(base))
    return base + total / np.bincount(batch.groups[known], minlength=len(base))


def _placed(
    wanted: np.ndarray, base: np.ndarray, column: pd.Series, rows: np.ndarray, number: Number
) -> pd.Series:
    """The wanted values within the column's range and in its dtype, or else its cells at `rows`."""
    moved = np.isfinite(wanted) & np.isfinite(base) & (wanted != base)
    values = wanted if moved.all() else np.where(moved, wanted, number.low)
    values = np.clip(values, number.low, number.high)
    if number.whole:
        values = np.rint(values) + 0.0  # no negative zero
    if number.offset or (number.whole and column.dtype.kind != "f" and number.places is None):
        values = _as_integers(values, number)
    elif number.places is not None:
        values = np.array([as_decimal(each, number.places) for each in values.tolist()], object)
    if isinstance(column.dtype, np.dtype):
        new = values.astype(column.dtype, copy=False)
        new = new if moved.all() else np.where(moved, new, column.to_numpy().take(rows))
        return pd.Series(new, dtype=new.dtype, copy=False)
    placed = pd.Series(pd.array(values[moved], dtype=column.dtype))
    rows = np.where(moved, len(column) + np.cumsum(moved) - 1, rows)
    return _taken(pd.concat([column, placed]), rows)


def _as_integers(values: np.ndarray, number: Number) -> np.ndarray:
    if number.high < 2**53 and not number.offset:
        return values.astype(np.int64)
    # The top of the range may have been rounded up, past what the dtype holds.
    top = np.nextafter(number.high, 0) if number.high >= 2**53 else number.high
    return np.array([int(value) + number.offset for value in np.minimum(values, top)], object)


def _as_given(values: np.ndarray, copied: pd.Series) -> pd.Series:
    given, dtype = pd.Series(values, dtype=object if values.dtype == object else None), copied.dtype
    misfit = f"the values given for {copied.name!r} do not fit its type, {dtype}"
    if isinstance(dtype, pd.CategoricalDtype) and not given.dropna().isin(dtype.categories).all():
        raise MisfitValues(misfit)
    try:
        cast = given.astype(dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise MisfitValues(f"{misfit}: {error}") from error
    if dtype.kind in "iub" and (cast.astype(object) != given.astype(object))[given.notna()].any():
        raise MisfitValues(misfit)
    return cast
