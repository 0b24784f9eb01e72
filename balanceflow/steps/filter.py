"""The `filter` step."""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import balanceflow as bf
from balanceflow import lazy_numpy as np
from balanceflow import toolkit

if TYPE_CHECKING:
    import pandas as pd


def _check(given: Mapping[str, Any], after_split: bool) -> None:
    if all(value is None for key, value in given.items() if key != "column"):
        raise bf.ParameterError(
            "`filter` has no condition.", "Add `keep`, `drop`, `min`, `max`, `above` or `below`."
        )


@bf.step("rows", name="filter", check=_check, example="- filter: {column: age, min: 18, below: 90}")
def filter_rows(
    table: bf.Table,
    *,
    column: Annotated[str, bf.Param("The column to look at.", holds="columns")],
    keep: Annotated[list[str] | None, bf.Param("Keep only these values.", holds="cells")] = None,
    drop: Annotated[list[str] | None, bf.Param("Drop these values.", holds="cells")] = None,
    min: Annotated[str | None, bf.Param("Least number or date to keep.")] = None,
    max: Annotated[str | None, bf.Param("Greatest number or date to keep.")] = None,
    above: Annotated[str | None, bf.Param("Keep only what is greater than this.")] = None,
    below: Annotated[str | None, bf.Param("Keep only what is less than this.")] = None,
) -> np.ndarray:
    """Keep the rows that meet every condition given. A missing value meets none but `drop`.

    As a limit, a date with no time stands for its whole day.
    """
    name = table.find(column)
    type = table.types[name]
    table.may_lose_classes = name == table.target
    stays = np.ones(len(table), bool)
    for written, wanted in ((keep, True), (drop, False)):
        if written is not None:
            match = table.matching(name, written)
            found = table.map_rows(lambda frame, match=match: match(frame[name]))  # type: ignore[misc]
            present = set(np.unique(found))
            if absent := [repr(text) for at, text in enumerate(written) if at not in present]:
                table.note(f"No row has {toolkit.listing(absent)} in {name}.")
            stays &= (found >= 0) == wanted
    bounds = [(operator.ge, min), (operator.le, max), (operator.gt, above), (operator.lt, below)]

    def within_bounds(frame: pd.DataFrame) -> np.ndarray:
        inside = np.ones(len(frame), bool)
        for compare, bound in bounds:
            if bound is not None:
                whole_day = type == "date" and re.fullmatch(r"[\d-]+", bound)
                if whole_day and compare in (operator.le, operator.gt):
                    bound += "T23:59:59.999999"
                value = toolkit.ordered_value(bound, frame[name], type)
                met = compare(toolkit.ordered_cells(frame[name], type), value)
                inside &= met.to_numpy(dtype=bool, na_value=False)
        return inside

    return np.asarray(stays & table.map_rows(within_bounds))
