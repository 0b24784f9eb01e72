"""The `split` step."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import balanceflow as bf
from balanceflow import lazy_numpy as np
from balanceflow import toolkit

if TYPE_CHECKING:
    import pandas as pd

_GROUPS_TO_TRY = 1000


def _check(given: Mapping[str, Any], after_split: bool) -> None:
    if given.get("group") is not None and given.get("time") is not None:
        raise bf.ParameterError(
            "A split goes by `group` or by `time`, not both.", "Keep one of them.", key="time"
        )
    if given.get("cutoff") is not None and (given.get("time") is None or "test" in given):
        raise bf.ParameterError(
            "`cutoff` goes with `time`, and instead of `test`.",
            "Write `- split: {time: ordered_at, cutoff: 2024-07-01}`.",
            key="cutoff",
        )


@bf.step("split", main="test", check=_check, example="- split: {test: 0.25, group: patient_id}")
def split(
    table: bf.Table,
    *,
    test: Annotated[float, bf.Param("Share of the rows to hold out.", above=0, below=1)] = 0.2,
    group: Annotated[
        str | None, bf.Param("Keep rows that share this value on one side.", holds="columns")
    ] = None,
    time: Annotated[
        str | None, bf.Param("Hold out the latest rows by this date or number.", holds="columns")
    ] = None,
    cutoff: Annotated[
        str | None, bf.Param("With `time`: hold out the rows from this moment on.")
    ] = None,
) -> bf.Split:
    """Hold out test rows, which no later step adds to, drops or is fitted to.

    Each class gives the same share, as nearly as whole groups allow. The `group` column is
    carried from here on. A split by `time` keeps rows of one moment together.
    """
    if time is not None:
        name = table.find(time)
        latest = partial(_latest, type=table.types[name], share=test, cutoff=cutoff)
        return bf.Split(table.summarise({name: latest})[name], time=name)
    if group is not None:
        name = table.find(group)
        return bf.Split(_by_group(table, table.groups([name], loosely=True), test), group=name)
    is_test = np.zeros(len(table), bool)
    for code in range(len(table.labels)):
        rows = np.flatnonzero(table.y == code)
        held = min(int(test * len(rows) + 0.5), len(rows) - 1)
        is_test[table.rng.choice(rows, held, replace=False, shuffle=False)] = True
    return bf.Split(is_test)


def _by_group(table: bf.Table, group: np.ndarray, share: float) -> np.ndarray:
    """From the rarest class up, hold out random groups until the class has given its share."""
    held = np.zeros(group.max() + 1, bool)
    decided = np.zeros_like(held)
    for code in reversed(range(len(table.labels))):
        sizes = np.bincount(group[table.y == code], minlength=len(held))
        missing = share * sizes.sum() - sizes[held].sum()
        open_groups = table.rng.permutation(np.flatnonzero((sizes > 0) & ~decided))
        fit = int(np.searchsorted(np.cumsum(sizes[open_groups]), missing, side="right"))
        held[open_groups[:fit]] = True
        missing -= sizes[open_groups[:fit]].sum()
        for each in open_groups[fit : fit + _GROUPS_TO_TRY]:
            if sizes[each] < 2 * missing:
                held[each], missing = True, missing - sizes[each]
        having = np.flatnonzero(sizes)
        if len(open_groups) and len(having) > 1 and held[having].all() == held[having].any():
            # Few, large groups: still give the class a group on each side.
            smallest = open_groups[np.argmin(sizes[open_groups])]
            held[smallest] = not held[smallest]
        decided[open_groups] = True
    return np.asarray(held[group])


def _latest(column: pd.Series, type: str, share: float, cutoff: str | None) -> np.ndarray:
    import pandas as pd

    if type not in ("date", "number", "integer"):
        raise bf.DataError(
            f"The column {column.name!r} holds neither dates nor numbers.",
            f"Name another column, or declare `types: {{{column.name}: date}}` in `load`.",
        )
    if missing := int(column.isna().sum()):
        raise bf.DataError(
            f"{missing:,} rows have no time in {column.name!r}, so they belong to neither side.",
            f"Add `- drop_missing: [{column.name}]` before the split.",
        )
    cells = toolkit.ordered_cells(column, type)
    if cutoff is not None:
        return np.asarray(cells >= toolkit.ordered_value(cutoff, column, type), dtype=bool)
    moment, moments = pd.factorize(cells, sort=True)
    later = len(cells) - np.cumsum(np.bincount(moment))[: max(len(moments) - 1, 1)]
    return np.asarray(moment > np.argmin(np.abs(later - share * len(cells))))
