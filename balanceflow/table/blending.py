"""The numbers of new rows: the papers' arithmetic, then the nearest value that could be real."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from balanceflow.table.decisions import Batch, Blend, Copy, Given
from balanceflow.table.profile import Profile

_CACHED_CELLS = 2**15


class MisfitValues(Exception):
    """Given values that their column cannot hold."""


@np.errstate(all="ignore")
def new_numbers(
    values: np.ndarray, batch: Batch, profile: Profile, fixed: Sequence[str], out: Any = None
) -> np.ndarray:
    """From the parents' `values`, a column for each of `profile.blended`."""
    numbers, values = profile.blended, np.ascontiguousarray(values)
    figures = numbers.figures
    new = np.empty((len(batch.base), len(numbers))) if out is None else out
    if not isinstance(batch, Blend):
        new[:] = _wanted(values, batch, profile)
    step = 1 + _CACHED_CELLS // max(1, len(numbers))
    low, high, may_stray = figures["low"].copy(), figures["high"].copy(), _may_stray(batch)
    is_finite = not may_stray and np.isfinite(values.max(initial=0) - values.min(initial=0))
    whole = np.flatnonzero(figures["whole"] & (figures["count"] == 0))
    thin = np.flatnonzero(figures["mostly_zero"] & (figures["count"] == 0))
    for start in range(0, len(new), step):
        rows = slice(start, start + step)
        base, some = values.take(batch.base[rows], axis=0), new[rows]
        if isinstance(batch, Blend):
            np.subtract(values.take(batch.other[rows], axis=0), base, out=some)
            some *= batch.t[rows, None]
            some += base
        unknown = None if is_finite else ~np.isfinite(some)
        if may_stray:
            np.clip(some, low, high, out=some)
        if len(thin):
            ends = figures["below_zero"][thin], figures["above_zero"][thin]
            some[:, thin] = _clear_of_zero(some[:, thin], *ends)
        if len(whole):
            some[:, whole] = np.rint(some[:, whole]) + 0.0  # no negative zero
        if unknown is not None:
            np.copyto(some, base, where=unknown)
    for column in np.flatnonzero(figures["count"]).tolist():
        first, cells = figures["first"][column], new[:, column].copy()
        real = profile.real_values[first : first + figures["count"][column]]
        stays = (cells == values[:, column].take(batch.base)) | ~np.isfinite(cells)
        new[:, column] = np.where(stays, cells, real.take(_ranks(_halfway(real), cells)))
    # A float cannot name the real values of a column whose range is this long.
    long = (x for x in numbers.offsets if x in numbers and numbers[x].high >= 2**53)
    long = (name for name in long if figures["count"][numbers.index[name]])
    for column in (numbers.index[name] for name in (*fixed, *long) if name in numbers.index):
        new[:, column] = values[batch.base, column]
    return new


@np.errstate(all="ignore")
def new_sparse_numbers(
    matrix: Any, batch: Blend, profile: Profile, figure_of: np.ndarray
) -> tuple[Any, np.ndarray]:
    """As `new_numbers`, where either parent stores a value; and the base row's value there.

    `figure_of` gives each column's place in `profile.blended`, or -1 for one that is copied.
    """
    # The sum of a real and an imaginary matrix lines up the two parents' values.
    real, imaginary = matrix.astype(np.complex128), matrix.astype(np.complex128)
    imaginary.data.imag, imaginary.data.real = matrix.data, 0
    both = real[batch.base] + imaginary[batch.other]
    base, figures = both.data.real.copy(), profile.blended.figures
    new = base + np.repeat(batch.t, np.diff(both.indptr)) * (both.data.imag - base)
    if len(figures):
        place = figure_of[both.indices]
        stays = (place < 0) | ~np.isfinite(new) | (new == base)

        def each(figure: str) -> Any:
            own = figures[figure]
            return own[0] if (own == own[0]).all() else own.copy().take(place)

        if _may_stray(batch):
            np.clip(new, each("low"), each("high"), out=new)
        if (figures["count"] == 0).any():
            free = _clear_of_zero(new, each("below_zero"), each("above_zero"))
            free = np.where(each("whole"), np.rint(free), free) if figures["whole"].any() else free
            new = np.where(each("count"), new, free) if figures["count"].any() else free
        if figures["count"].any():
            at = np.flatnonzero(~stays & (each("count") > 0))
            first, count = (figures[name].copy().take(place[at]) for name in ("first", "count"))
            new[at] = _nearest(new[at], profile.real_values, first, count)
    both.data = np.where(stays, base, new) if len(figures) else base.copy()
    return both, base


def _may_stray(batch: Batch) -> bool:
    """Whether a value can leave its column's range. Between two parents it cannot."""
    return not isinstance(batch, Blend) or batch.t.min() < 0 or batch.t.max() > 1 - 1e-15


def _ranks(ordered: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """`np.searchsorted`, several times faster for many cells: most fall in an empty bucket."""
    buckets = min(len(cells) // 2, 32 * len(ordered))
    if buckets < max(1000, 2 * len(ordered)):
        return np.searchsorted(ordered, cells)
    low, scale = ordered[0], buckets / (ordered[-1] - ordered[0])

    def bucket(values: np.ndarray) -> np.ndarray:
        return np.asarray(np.fmin(np.fmax((values - low) * scale, 0), buckets).astype(np.intp))

    sizes = np.bincount(bucket(ordered), minlength=buckets + 1)
    ranks = np.where(sizes, -1, sizes.cumsum()).take(bucket(cells))
    unsure = np.flatnonzero(ranks < 0)
    ranks[unsure] = np.searchsorted(ordered, cells[unsure])
    return ranks


def _halfway(real: np.ndarray) -> np.ndarray:
    return real[:-1] / 2 + real[1:] / 2


def _nearest(
    cells: np.ndarray, real: np.ndarray, first: np.ndarray, count: np.ndarray
) -> np.ndarray:
    """A binary search for each cell, in its own stretch of `real`."""
    halfway, last = _halfway(real), first + count - 1
    for bit in reversed(range(int(count.max(initial=1) - 1).bit_length())):
        further = np.minimum(first + (1 << bit), last)
        first = np.where(halfway.take(further - 1) < cells, further, first)
    return np.asarray(real[first])


def _clear_of_zero(cells: np.ndarray, below: Any, above: Any) -> np.ndarray:
    """What lies in the empty stretch around 0 goes to its nearer end."""
    raised = np.maximum(cells, above) * (2 * cells > above)
    return np.asarray(raised + np.minimum(cells, below) * (2 * cells < below))


def _wanted(values: np.ndarray, batch: Batch, profile: Profile) -> np.ndarray:
    """Not finite where the base row's cell must be copied."""
    base = values.take(batch.base, axis=0)
    if isinstance(batch, Copy):
        if batch.noise is not None:
            base[:, : batch.noise.shape[1]] += batch.noise  # the features come first
        return base
    if isinstance(batch, Given):
        for name in batch.values.keys() & profile.blended.index.keys():
            cells = base[:, profile.blended.index[name]]
            try:
                given = profile.blended[name].read(pd.Series(batch.values[name]))
            except (TypeError, ValueError) as error:
                raise MisfitValues(f"the values given for {name!r} do not fit: {error}") from error
            np.copyto(cells, given, where=np.isfinite(cells))
        return base
    assert not isinstance(batch, Blend)
    for cells, parents in zip(base.T, values.T, strict=True):
        # Averaging the differences from the base keeps equal values exact.
        moves = parents[batch.members] - cells[batch.groups]
        known = np.isfinite(moves)
        total = np.bincount(batch.groups[known], moves[known], len(base))
        cells += total / np.bincount(batch.groups[known], minlength=len(base))
    return base
