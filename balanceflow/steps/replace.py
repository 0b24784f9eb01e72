"""The `replace` step."""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import balanceflow as bf
from balanceflow import lazy_numpy as np
from balanceflow.names import listing
from balanceflow.steps.values import Matcher, as_number, matching, ordered_value

if TYPE_CHECKING:
    import pandas as pd


def _apply(frame: pd.DataFrame, learned: dict[str, Any]) -> pd.DataFrame:
    for name, edit in learned.items():
        found = Matcher(edit["type"], edit["as_typed"], edit["old"])(frame[name])
        frame[name] = _replaced(frame[name], found, edit)
    return frame


@bf.step(
    "columns",
    main="values",
    apply=_apply,
    example="- replace: {age: {-999: null}, region: {N: north, S: south}}",
)
def replace(
    table: bf.Table,
    *,
    values: Annotated[
        dict[str, dict[str, str | None]],
        bf.Param("For each column, new values by old value. `null` makes a gap.", holds="cells"),
    ],
) -> dict[str, Any]:
    """Replace values, labels included.

    A text column that is left with only numbers becomes a number column, unless declared.
    """
    learned = {}
    for written, changes in values.items():
        name = table.find(written)
        match, new = matching(table, name, list(changes)), list(changes.values())
        survey = partial(_survey, match=match)
        present, others = table.summarise({name: survey})[name]
        if absent := [repr(old) for index, old in enumerate(changes) if index not in present]:
            table.note(f"No training row has {listing(absent)} in {name}.")
        stays_text = match.type == "category" and name in table.roles.declared
        kinds = {others, *(_kind_of(text) for text in new if text is not None)}
        result = max(kinds, key=["integer", "number", "category"].index)
        learned[name] = {
            "type": match.type,
            "as_typed": match.as_typed,
            "old": match.written,
            "new": new,
            "result": match.type if stays_text or match.type == "date" else result,
        }
    return learned


def _survey(column: pd.Series, match: Matcher) -> tuple[set[int], str]:
    """Which written values occur, and the widest kind among the cells that stay."""
    found = match(column)
    if match.type != "category":
        return set(np.unique(found)), "integer" if match.type == "integer" else "number"
    kinds = {_kind_of(str(value)) for value in column[found < 0].dropna().unique()}
    return set(np.unique(found)), next((x for x in ("category", "number") if x in kinds), "integer")


def _kind_of(text: str) -> str:
    from balanceflow.io.infer.numerals import SHAPES

    number = as_number(text)
    if number is None or "_" in text or re.fullmatch(SHAPES["code"], text):
        return "category"
    if isinstance(number, int):
        return "integer" if abs(number) < 2**63 else "category"
    return "number"


def _replaced(column: pd.Series, found: np.ndarray, edit: dict[str, Any]) -> pd.Series:
    from balanceflow.table.columns import texts

    result = edit["result"]
    if edit["type"] == "category" or result == "category":
        column = texts(column)
        for index, text in enumerate(edit["new"]):
            column = column.mask(found == index, text)
        return column if result == "category" else _as_numbers(column, result)
    if result != "date":
        unsigned = column.dtype.kind == "u" and column.dtype.itemsize == 8
        column = column.astype(
            {"integer": "UInt64" if unsigned else "Int64"}.get(result, "float64")
        )
    for index, text in enumerate(edit["new"]):
        value = None if text is None else ordered_value(text, column, result)
        column = column.mask(found == index, value)
    return column


def _as_numbers(column: pd.Series, kind: str) -> pd.Series:
    import pandas as pd

    codes, values = pd.factorize(column)
    for text in values:
        if _kind_of(text) not in ("integer", kind):
            raise bf.DataError(
                f"The training rows made {column.name!r} a column of {kind}s, "
                f"but another row holds {text!r}.",
                "Replace that value too, or declare the column a category in `load`.",
            )
    numbers = [as_number(text) for text in values]
    array = pd.array(numbers, dtype="Int64" if kind == "integer" else "Float64")
    result = pd.Series(array.take(codes, allow_fill=True), index=column.index)
    return result if kind == "integer" else result.astype("float64")
