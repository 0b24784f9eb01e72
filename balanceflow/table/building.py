"""Turns a sampler's decisions into cells. All samplers get every column type from here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from balanceflow.table.blending import MisfitValues, new_numbers, new_sparse_numbers
from balanceflow.table.columns import as_decimal, transposed
from balanceflow.table.decisions import Batch, Blend, Copy, Given, Mean
from balanceflow.table.matrix import MatrixCells, Rows
from balanceflow.table.profile import Number, Numbers, Profile
from balanceflow.table.rules import Rules
from balanceflow.table.storage import Cells, Derivation
from balanceflow.table.voting import elected_by_flags, elected_rows

_ROWS_AT_A_TIME = 250_000
_CELLS_AT_A_TIME = 16_000_000


def derivations(
    batch: Batch, cells: Cells, profile: Profile | None, rules: Rules, fixed: Sequence[str] = ()
) -> Iterator[Derivation]:
    """How to build the batch, piece by piece. The `fixed` columns always come from the base row.

    Without a `profile`, the rows are plain copies but for any `Given` values, taken as they are.
    """
    by_flags = isinstance(batch, Blend) and profile and profile.is_all_flags(cells)
    stays_sparse = is_plain_copy(batch) or is_plain_blend(batch) or by_flags
    width = cells.row_cells() if stays_sparse else len(cells.columns)
    step = min(_ROWS_AT_A_TIME, 1 + _CELLS_AT_A_TIME // width)
    for start in range(0, len(batch.base), step):
        parents, piece = _among_own_parents(_piece(batch, slice(start, start + step)))
        make = partial(_build, batch=piece, profile=profile, rules=rules, fixed=fixed)
        yield Derivation(parents, make, len(piece.base))


def is_plain_blend(batch: Batch) -> bool:
    return isinstance(batch, Blend) and batch.voters is None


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
    end = max(int(rows.max()) for rows in fields.values()) + 1
    if end > 32 * len(batch.base):
        parents = np.unique(np.concatenate([rows.ravel() for rows in fields.values()]))
        place: Any = parents.searchsorted
    else:
        is_parent = np.zeros(end, bool)
        for rows in fields.values():
            is_parent[rows] = True
        parents, place = np.flatnonzero(is_parent), (np.cumsum(is_parent) - 1).take
    return parents, replace(batch, **{name: place(rows) for name, rows in fields.items()})


def _build(
    parents: Rows,
    out: np.ndarray | None = None,
    *,
    batch: Batch,
    profile: Profile | None,
    rules: Rules,
    fixed: Sequence[str],
) -> Rows:
    """The new rows. Those of a dense matrix may be written into `out`."""
    if isinstance(parents, MatrixCells):
        if is_plain_copy(batch):
            return parents.take(batch.base)
        if (
            profile
            and not profile.numbers.offsets
            and parents.beside.keys().isdisjoint(profile.blended)
        ):
            if parents.is_sparse and isinstance(batch, Blend):
                if batch.voters is None:
                    return _sparse_rows(parents, batch, profile, rules, fixed)
                if profile.is_all_flags(parents):
                    return _voted_sparse_rows(parents, batch.base, batch.voters, profile)
            if out is not None and (is_plain_blend(batch) or isinstance(batch, Copy | Mean)):
                return _matrix_rows(parents, batch, profile, rules, fixed, out)
        parents = parents.frame()
    if is_plain_copy(batch):
        return parents.take(batch.base).reset_index(drop=True)
    return _frame_rows(parents, batch, profile, rules, fixed)


def _obeying(
    new: np.ndarray,
    parents: Rows,
    base: np.ndarray,
    profile: Profile,
    rules: Rules,
    chosen: dict[str, pd.Series],
) -> None:
    """Where a rule is broken, put the base row's cells into `new` and the `chosen` columns."""
    if not rules.fixings:
        return
    before = profile.read(parents, rules.names).take(base, axis=1)
    after, index = before.copy(), profile.blended.index
    for line, name in enumerate(rules.names):
        if name in index:
            after[line] = new[:, index[name]]
        elif name in chosen:
            after[line] = profile.read(chosen[name].to_frame(name), [name])[0]
    reverted = rules.reverted(after, before, tied=chosen)
    for name, back, cells in zip(rules.names, reverted, before, strict=True):
        if name in index:
            new[back, index[name]] = cells[back]
    back = reverted[[name in chosen for name in rules.names]].any(axis=0)
    for name, column in chosen.items() if back.any() else ():
        rows = np.where(back, len(base) + base, np.arange(len(base)))
        chosen[name] = _taken(pd.concat([column, parents[name]]), rows)


def _matrix_rows(
    parents: MatrixCells,
    batch: Batch,
    profile: Profile,
    rules: Rules,
    fixed: Sequence[str],
    out: np.ndarray,
) -> MatrixCells:
    blended = profile.blended
    in_place = len(blended) == out.shape[1] and out.dtype == np.float64
    new = new_numbers(blended.read(parents), batch, profile, fixed, out if in_place else None)
    _obeying(new, parents, batch.base, profile, rules, {})
    if len(blended) < out.shape[1]:
        parents.matrix.take(batch.base, axis=0, out=out, mode="clip")  # "raise" would buffer
        out[:, [parents.index[name] for name in blended]] = new
    elif not in_place:
        out[:] = new
    return parents.holding(out, batch.base)


def _sparse_rows(
    parents: MatrixCells, batch: Blend, profile: Profile, rules: Rules, fixed: Sequence[str]
) -> MatrixCells:
    figure_of = _places(parents, profile.blended.names)
    figure_of[[parents.index[name] for name in fixed if name in parents.index]] = -1
    new, base = new_sparse_numbers(parents.matrix, batch, profile, figure_of)
    made = parents.holding(new, batch.base)
    if rules.fixings:
        before = profile.read(parents, rules.names).take(batch.base, axis=1)
        back = rules.reverted(profile.read(made, rules.names), before)
        line, row = _places(parents, rules.names)[new.indices], np.arange(len(made))
        np.copyto(new.data, base, where=(line >= 0) & back[line, row.repeat(np.diff(new.indptr))])
    made.matrix = new.astype(parents.matrix.dtype, copy=False)
    made.matrix.eliminate_zeros()
    return made


def _voted_sparse_rows(
    parents: MatrixCells, base: np.ndarray, voters: np.ndarray, profile: Profile
) -> MatrixCells:
    winners = elected_by_flags(profile.flags(parents), base, voters)
    voted, copied = parents.matrix[winners], parents.matrix[base]
    is_voted = _places(parents, profile.numbers.names) >= 0
    voted.data[~is_voted[voted.indices]] = copied.data[is_voted[copied.indices]] = 0
    return parents.holding(voted + copied, base)


def _places(cells: MatrixCells, names: Sequence[str]) -> np.ndarray:
    """For each column of the matrix, its place among `names`, or -1."""
    place = np.full(len(cells.index), -1)
    place[[cells.index[name] for name in names]] = np.arange(len(names))
    return place


def _frame_rows(
    parents: pd.DataFrame, batch: Batch, profile: Profile | None, rules: Rules, fixed: Sequence[str]
) -> pd.DataFrame:
    blended = profile.blended.index if profile else {}
    chosen: dict[str, pd.Series] = {}
    if profile and isinstance(batch, Blend) and batch.voters is not None:
        donors = elected_rows(parents, profile, batch.base, batch.voters)
        chosen = {name: _taken(parents[name], rows) for name, rows in donors.items()}
    if isinstance(batch, Given):
        for name in sorted(batch.values.keys() - blended.keys() - set(fixed)):
            chosen[name] = _as_given(batch.values[name], parents[name])
    pieces: list[pd.DataFrame | pd.Series] = []
    if profile:
        values = profile.blended.read(parents)
        new = new_numbers(values, batch, profile, fixed)
        _obeying(new, parents, batch.base, profile, rules, chosen)
        pieces += _in_own_dtypes(new, values, parents, batch.base, profile.blended)
    copied = [x not in blended and x not in chosen for x in parents.columns.tolist()]
    pieces.append(parents.loc[:, copied].take(batch.base).reset_index(drop=True))
    frame = pd.concat([*pieces, *chosen.values()], axis=1)
    return frame if frame.columns.equals(parents.columns) else frame[parents.columns]


def _in_own_dtypes(
    new: np.ndarray, values: np.ndarray, parents: pd.DataFrame, base: np.ndarray, numbers: Numbers
) -> Iterator[pd.DataFrame | pd.Series]:
    """Columns of one NumPy dtype together, and any others one by one."""
    dtypes = dict(zip(parents.columns.tolist(), parents.dtypes.tolist(), strict=True))
    alike: dict[np.dtype, list[int]] = {}
    for column, name in enumerate(numbers):
        dtype = dtypes[name]
        is_plain = isinstance(dtype, np.dtype) and dtype.kind in "iuf" and dtype.itemsize <= 8
        if is_plain and name not in numbers.offsets:
            alike.setdefault(dtype, []).append(column)
        else:
            cells = new[:, column]
            moved = np.isfinite(cells) & (cells != values[base, column])
            yield _placed(cells, moved, parents[name], base, numbers[name]).rename(name)
    for dtype, columns in alike.items():
        cells = new if len(columns) == len(numbers) else new[:, columns]
        names = [numbers.names[column] for column in columns]
        yield pd.DataFrame(transposed(cells, dtype).T, columns=names, copy=False)


def _taken(column: pd.Series, rows: np.ndarray) -> pd.Series:
    return pd.Series(column.array.take(rows), dtype=column.dtype, name=column.name, copy=False)


def _placed(
    cells: np.ndarray, moved: np.ndarray, column: pd.Series, rows: np.ndarray, number: Number
) -> pd.Series:
    """The cells that `moved` in the column's dtype, and elsewhere its own cells at `rows`."""
    values = np.where(moved, cells, number.low)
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
        typed = given.astype(dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise MisfitValues(f"{misfit}: {error}") from error
    if dtype.kind in "iub" and (typed.astype(object) != given.astype(object))[given.notna()].any():
        raise MisfitValues(misfit)
    return typed.rename(copied.name)
