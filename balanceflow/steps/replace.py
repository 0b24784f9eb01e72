"""The `replace` step."""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import balanceflow as bf
from balanceflow import lazy_numpy as np
from balanceflow import toolkit

if TYPE_CHECKING:
    import pandas as pd


_KINDS = ["integer", "number", "category"]
"""From the narrowest."""
_CODE = re.compile(r"[+-]?0\d+(?:[.,]\d+)?|\+[1-9]\d{7,}")
"""Digits that would lose a leading zero or plus sign as a number."""


def _apply(frame: pd.DataFrame, fitted: dict[str, Any]) -> pd.DataFrame:
    for name, edit in fitted.items():
        found = toolkit.Matcher(edit["type"], edit["old"], edit["as_typed"])(frame[name])
        frame[name] = _replaced(frame[name], found, edit)
    return frame


def _changes(fitted: dict[str, Any], columns: object) -> bf.Changes:
    olds = {name: edit["old"] for name, edit in fitted.items()}
    return bf.Changes({name: [name] for name in fitted}, looks_up=olds)


@bf.step(
    "columns",
    main="values",
    apply=_apply,
    changes=_changes,
    example="- replace: {age: {-999: null}, region: {N: north, S: south}}",
)
def replace(
    table: bf.Table,
    *,
    values: Annotated[
        dict[str, dict[str, str | None]],
        bf.Param("For each column, new values by old value. `null` is missing.", holds="cells"),
    ],
) -> dict[str, Any]:
    """Replace values, labels included.

    A text column that is left with only numbers becomes a number column, unless declared.
    """
    fitted = {}
    for written, changes in values.items():
        name = table.find(written)
        match, new = table.matching(name, list(changes)), list(changes.values())
        present, others = table.summarise({name: partial(_tally, match=match)})[name]
        if absent := [repr(old) for index, old in enumerate(changes) if index not in present]:
            table.note(f"No training row has {toolkit.listing(absent)} in {name}.")
        stays_text = match.type == "category" and name in table.declared
        kinds = {others, *(_kind_of(text) for text in new if text is not None)}
        result = max(kinds, key=_KINDS.index)
        fitted[name] = {
            "type": match.type,
            "as_typed": match.as_typed,
            "old": match.written,
            "new": new,
            "result": match.type if stays_text or match.type == "date" else result,
        }
    return fitted


def _tally(column: pd.Series, match: toolkit.Matcher) -> tuple[set[int], str]:
    """Which written values occur, and the widest kind among the cells that stay."""
    found = match(column)
    if match.type != "category":
        return set(np.unique(found)), "integer" if match.type == "integer" else "number"
    kinds = {_kind_of(str(value)) for value in column[found < 0].dropna().unique()}
    return set(np.unique(found)), max(kinds, key=_KINDS.index, default="integer")


def _kind_of(text: str) -> str:
    number = toolkit.as_number(text)
    if number is None or "_" in text or _CODE.fullmatch(text):
        return "category"
    if isinstance(number, int):
        return "integer" if abs(number) < 2**63 else "category"
    return "number"


def _replaced(column: pd.Series, found: np.ndarray, edit: dict[str, Any]) -> pd.Series:
    result = edit["result"]
    as_text = "category" in (edit["type"], result)
    if as_text:
        column = toolkit.texts(column)
    elif result != "date":
        stored = getattr(column.dtype, "subtype", column.dtype)  # a sparse dtype has no size
        whole = "UInt64" if stored.kind == "u" and stored.itemsize == 8 else "Int64"
        column = column.astype(whole if result == "integer" else "float64")
    for index, text in enumerate(edit["new"]):
        value = text if as_text or text is None else toolkit.ordered_value(text, column, result)
        column = column.mask(found == index, value)
    return _as_numbers(column, result) if as_text and result != "category" else column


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
    numbers = [toolkit.as_number(text) for text in values]
    array = pd.array(numbers, dtype="Int64" if kind == "integer" else "Float64")
    result = pd.Series(array.take(codes, allow_fill=True), index=column.index)
    return result if kind == "integer" else result.astype("float64")
