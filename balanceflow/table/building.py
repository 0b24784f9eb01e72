"""Turns a sampler's decisions into cells. All samplers get every column type from here."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from balanceflow.neighbors.points import stored_rows
from balanceflow.table.blending import MisfitValues, new_numbers, new_sparse_numbers
from balanceflow.table.columns import as_decimal, transposed
from balanceflow.table.decisions import (
    Batch,
    Blend,
    Copy,
    Given,
    chooses_levels,
    is_plain_blend,
    is_plain_copy,
    parent_fields,
    piece_of,
)
from balanceflow.table.matrix import MatrixCells, Rows
from balanceflow.table.profile import Numbers, Profile
from balanceflow.table.rules import Rules
from balanceflow.table.storage import Cells, Derivation
from balanceflow.table.voting import elected_by_flags, elected_rows

_ROWS_AT_A_TIME = 250_000
_CELLS_AT_A_TIME = 16_000_000


def derivations(
    batch: Batch, cells: Cells, profile: Profile | None, rules: Rules
) -> Iterator[Derivation]:
    """How to build the batch, piece by piece.

    Without a `profile`, the rows are plain copies but for any `Given` values, taken as they are.
    """
    by_flags = isinstance(batch, Blend) and profile and profile.is_all_flags(cells)
    stays_sparse = is_plain_copy(batch) or is_plain_blend(batch) or by_flags
    width = cells.row_cells() if stays_sparse else len(cells.columns)
    step = min(_ROWS_AT_A_TIME, 1 + _CELLS_AT_A_TIME // width)
    for start in range(0, len(batch.base), step):
        parents, piece = _among_own_parents(piece_of(batch, slice(start, start + step)))
        make = partial(_build, batch=piece, profile=profile, rules=rules)
        yield Derivation(parents, make, len(piece.base))


def sparing(batch: Batch, names: Collection[str], profile: Profile) -> Batch:
    """Without changes to these columns, in which the parents of each row agree."""
    if isinstance(batch, Given):
        return Given(batch.base, {x: v for x, v in batch.values.items() if x not in names})
    if isinstance(batch, Copy) and batch.noise is not None:
        return replace(batch, noise=batch.noise * [x not in names for x in profile.blended])
    return batch


def _among_own_parents(batch: Batch) -> tuple[np.ndarray, Batch]:
    fields = parent_fields(batch)
    is_parent = np.zeros(max(rows.max() for rows in fields.values()) + 1, bool)
    for rows in fields.values():
        is_parent[rows] = True
    parents, place = np.flatnonzero(is_parent), np.empty(len(is_parent), np.intp)
    place[parents] = np.arange(len(parents))
    renumbered: dict[str, Any] = {name: place.take(rows) for name, rows in fields.items()}
    return parents, replace(batch, **renumbered)


def _build(
    parents: Rows, out: Any = None, *, batch: Batch, profile: Profile | None, rules: Rules
) -> Rows:
    """The new rows. Those of a dense matrix may be written into `out`."""
    if is_plain_copy(batch):
        copies = parents.take(batch.base)
        return copies if isinstance(copies, MatrixCells) else copies.reset_index(drop=True)
    if isinstance(parents, MatrixCells):
        is_inside = profile and parents.beside.keys().isdisjoint(profile.blended)
        if profile and is_inside and not profile.numbers.offsets:
            if not parents.is_sparse and not chooses_levels(batch):
                return _matrix_rows(parents, batch, profile, rules, out)
            if isinstance(batch, Blend) and batch.voters is None:
                return _sparse_rows(parents, batch, profile, rules)
            if isinstance(batch, Blend) and profile.is_all_flags(parents):
                return _voted_sparse_rows(parents, batch, profile)
        parents = parents.frame()
    return _frame_rows(parents, batch, profile, rules)


def _obeying(
    new: np.ndarray,
    parents: Rows,
    base: np.ndarray,
    profile: Profile,
    rules: Rules,
    chosen: dict[str, pd.Series],
) -> None:
    """Where a rule is broken, put the base row's cells into `new` and the `chosen` columns."""
    if not rules.names:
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
    parents: MatrixCells, batch: Batch, profile: Profile, rules: Rules, out: np.ndarray
) -> MatrixCells:
    blended = profile.blended
    in_place = len(blended) == out.shape[1] and out.dtype == np.float64
    new = new_numbers(blended.read(parents), batch, profile, out if in_place else None)
    _obeying(new, parents, batch.base, profile, rules, {})
    if len(blended) < out.shape[1]:
        parents.matrix.take(batch.base, axis=0, out=out, mode="clip")  # "raise" would buffer
        out[:, [parents.index[name] for name in blended]] = new
    elif not in_place:
        out[:] = new
    return parents.holding(out, batch.base)


def _sparse_rows(parents: MatrixCells, batch: Blend, profile: Profile, rules: Rules) -> MatrixCells:
    from scipy.sparse import vstack

    before, lines = profile.read(parents, rules.names), _places(parents, rules.names)

    def finish(new: Any, unchanged: np.ndarray, base: np.ndarray) -> Any:
        if rules.names:
            after = profile.read(parents.holding(new, base), rules.names)
            back, line = rules.reverted(after, before.take(base, axis=1)), lines[new.indices]
            np.copyto(new.data, unchanged, where=(line >= 0) & back[line, stored_rows(new)])
        # As `eliminate_zeros`, which is three times slower where zeros come at random.
        values = new.data.astype(parents.matrix.dtype, copy=False)
        kept = np.flatnonzero(values != 0)
        ends = kept.searchsorted(new.indptr).astype(new.indptr.dtype)
        return type(new)((values.take(kept), new.indices.take(kept), ends), new.shape)

    places = _places(parents, profile.blended.names)
    pieces = new_sparse_numbers(parents.matrix, batch, profile, places, finish)
    return parents.holding(vstack(pieces, format="csr"), batch.base)


def _voted_sparse_rows(parents: MatrixCells, batch: Any, profile: Profile) -> MatrixCells:
    winners = elected_by_flags(profile.flags(parents), batch.base, batch.voters)
    voted, copied = parents.matrix[winners], parents.matrix[batch.base]
    is_voted = _places(parents, profile.numbers.names) >= 0
    voted.data[~is_voted[voted.indices]] = copied.data[is_voted[copied.indices]] = 0
    return parents.holding(voted + copied, batch.base)


def _places(cells: MatrixCells, names: Collection[str]) -> np.ndarray:
    """For each column of the matrix, its place among `names`, or -1."""
    place = np.full(len(cells.index), -1)
    place[[cells.index[name] for name in names]] = np.arange(len(names))
    return place


def _frame_rows(
    parents: pd.DataFrame, batch: Batch, profile: Profile | None, rules: Rules
) -> pd.DataFrame:
    blended = profile.blended.index if profile else {}
    chosen: dict[str, pd.Series] = {}
    if profile and isinstance(batch, Blend) and batch.voters is not None:
        donors = elected_rows(parents, profile, batch.base, batch.voters)
        chosen = {name: _taken(parents[name], rows) for name, rows in donors.items()}
    if isinstance(batch, Given):
        for name in sorted(batch.values.keys() - blended.keys()):
            chosen[name] = _as_given(batch.values[name], parents[name])
    pieces: list[pd.DataFrame | pd.Series] = []
    if profile:
        values = profile.blended.read(parents)
        new = new_numbers(values, batch, profile)
        figures = profile.blended.figures
        # A float cannot name the real values of a whole-number column whose range is this long.
        for at in (blended[name] for name in profile.blended.offsets.keys() & blended.keys()):
            if figures["count"][at] and figures["high"][at] >= 2**53:
                new[:, at] = values[batch.base, at]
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
            yield _placed(cells, moved, parents[name], base, numbers).rename(name)
    for dtype, columns in alike.items():
        cells = new if len(columns) == len(numbers) else new[:, columns]
        names = [numbers.names[column] for column in columns]
        yield pd.DataFrame(transposed(cells, dtype).T, columns=names, copy=False)


def _taken(column: pd.Series, rows: np.ndarray) -> pd.Series:
    return pd.Series(column.array.take(rows), dtype=column.dtype, name=column.name, copy=False)


def _placed(
    cells: np.ndarray, moved: np.ndarray, column: pd.Series, rows: np.ndarray, numbers: Numbers
) -> pd.Series:
    """The cells that `moved` in the column's dtype, and elsewhere its own cells at `rows`."""
    name = str(column.name)
    figures, places = numbers.figures[numbers.index[name]], numbers.places.get(name)
    values, offset = np.where(moved, cells, figures["low"]), numbers.offsets.get(name, 0)
    if offset or (figures["whole"] and column.dtype.kind != "f" and places is None):
        values = _as_integers(values, figures["high"], offset)
    elif places is not None:
        values = np.array([as_decimal(each, places) for each in values.tolist()], object)
    placed = pd.Series(pd.array(values[moved], dtype=column.dtype), dtype=column.dtype)
    rows = np.where(moved, len(column) + np.cumsum(moved) - 1, rows)
    return _taken(pd.concat([column, placed]), rows)


def _as_integers(values: np.ndarray, high: float, offset: int) -> np.ndarray:
    if high < 2**53 and not offset:
        return values.astype(np.int64)
    # The top of the range may have been rounded up, past what the dtype holds.
    top = np.nextafter(high, 0) if high >= 2**53 else high
    return np.array([int(value) + offset for value in np.minimum(values, top)], object)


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
