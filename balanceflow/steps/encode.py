"""The `encode` step."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import balanceflow as bf
from balanceflow import lazy_numpy as np
from balanceflow import toolkit

if TYPE_CHECKING:
    import pandas as pd


_MOST_FLAGS = 1000
_FOLDS = 5


def _check(given: Mapping[str, Any], after_split: bool) -> None:
    if given.get("order") and given.get("method") != "ordinal":
        raise bf.ParameterError(
            "`order` is used only by ordinal encoding.", "Add `method: ordinal`.", key="order"
        )


def _apply(frame: pd.DataFrame, fitted: dict[str, Any]) -> pd.DataFrame:
    import pandas as pd

    pieces = []
    for name, column in frame.items():
        if name not in fitted:
            pieces.append(column)
            continue
        plan, missing = fitted[name], column.isna().to_numpy()
        level = toolkit.Matcher("category", plan["levels"], plan["as_typed"])(column)
        if "values" in plan:
            level[missing] = len(plan["levels"])
            values = np.array(plan["values"])[level]
            pieces.append(pd.DataFrame(values, frame.index, plan["names"]))
        elif "names" in plan:
            level[missing] = len(plan["levels"])
            flags = (level[:, None] == np.arange(len(plan["names"]))).view(np.int8)
            pieces.append(pd.DataFrame(flags, frame.index, plan["names"], copy=False))
        else:
            pieces.append(pd.Series(pd.arrays.IntegerArray(level, missing), frame.index, name=name))
    return pd.concat(pieces, axis=1)


def _changes(fitted: dict[str, Any], columns: object) -> bf.Changes:
    writes = {new: [name] for name, how in fitted.items() for new in how.get("names", [name])}
    levels = {name: how["levels"] for name, how in fitted.items()}
    return bf.Changes(writes, drops=fitted.keys() - writes.keys(), levels=levels)


@bf.step(
    "learned",
    main="method",
    apply=_apply,
    changes=_changes,
    for_models=True,
    check=_check,
    example="- encode: {method: ordinal, order: {size: [small, medium, large]}}",
)
def encode(
    table: bf.Table,
    *,
    method: Annotated[
        Literal["onehot", "ordinal", "frequency", "target"],
        bf.Param(
            "A 0/1 column NAME_LEVEL for each level; codes from 0; "
            "the level's share of the rows; or its rate of the rare class."
        ),
    ] = "onehot",
    columns: Annotated[
        list[str] | None,
        bf.Param("Columns to encode; all category features if left out.", holds="columns"),
    ] = None,
    order: Annotated[
        dict[str, list[str]] | None,
        bf.Param("For `ordinal`: a column's levels from first to last.", holds="cells"),
    ] = None,
    max_levels: Annotated[
        int | None, bf.Param("Keep only this many of a column's commonest levels.", minimum=1)
    ] = None,
) -> dict[str, Any]:
    """Turn categories into numbers.

    A level that the training rows lack becomes all zeros, or the code -1. Under `onehot`, missing
    values seen in training get the column NAME_missing; under `ordinal`, they stay missing.

    `frequency` and `target` are for many levels, count a missing value as a level, and use real
    rows only. An unseen level gets 0, or the overall rate. `target` is cross-fitted: a training
    row's value comes from other folds than those of its group and of the rows made from it. With
    more than two classes it gives a column NAME_LABEL for each.
    """
    names = table.choose(columns, "category", *(["integer", "number"] if columns else []))
    orders = {table.find(name): levels for name, levels in (order or {}).items()}
    found = table.summarise(dict.fromkeys(names, partial(_levels, most=max_levels)))
    fitted: dict[str, Any] = {}
    taken = set(table.columns)
    for name, (levels, has_missing) in found.items():
        if name in orders:
            levels = _in_given_order(name, levels, table.matching(name, orders.pop(name)).written)
        fitted[name] = {"levels": levels, "as_typed": True}
        if method in ("frequency", "target"):
            fitted[name] |= _by_statistic(table, name, levels, method, taken)
        elif method == "onehot":
            if len(levels) > _MOST_FLAGS and max_levels is None:
                raise bf.DataError(
                    f"One-hot encoding {name!r} would make {len(levels):,} columns.",
                    "Use `method: target` or `method: frequency` for it, or set `max_levels`.",
                )
            endings = [*levels, "missing"] if has_missing else levels
            fitted[name]["names"] = [toolkit.unused_name(f"{name}_{x}", taken) for x in endings]
    if orders:
        raise bf.DataError(
            f"`order` names {toolkit.listing(orders)}, which this step does not encode.",
            "Add it to `columns`, or take it out of `order`.",
        )
    if method == "ordinal":
        table.categories = set(names)
    width = len(taken) - len(table.columns)
    table.require_room(
        2 * width * len(table),
        f"One-hot encoding into {width:,} columns",
        "Set `max_levels`, or use `method: target` or `method: frequency`.",
    )
    return fitted


def _by_statistic(
    table: bf.Table, name: str, levels: list[str], method: str, taken: set[str]
) -> dict[str, Any]:
    """A line of values for each level, then for a missing value, then for any other level."""
    match, real, count = toolkit.Matcher("category", levels), ~table.is_new, len(levels) + 2
    level = table.summarise({name: partial(_codes, match=match)})[name]
    if method == "frequency":
        shares = np.bincount(level[real], minlength=count) / np.count_nonzero(real)
        return {"names": [name], "values": shares[:, None]}
    if table.target not in table.columns or (table.y < 0).any():
        raise bf.DataError(
            "Target encoding needs a label in every training row.",
            "Put `label` or `drop_missing` above this step.",
        )
    sizes = np.bincount(table.y[real], minlength=len(table.labels))
    codes = np.flatnonzero(sizes)
    codes = codes[[sizes[codes].argmin()]] if len(codes) <= 2 or table.is_continuous else codes
    amounts = toolkit.floats(table.column(table.target)) if table.is_continuous else None
    labelled = (toolkit.unused_name(f"{name}_{table.labels[code]}", taken) for code in codes)
    names = [name] if len(codes) == 1 else list(labelled)

    def rates(rows: np.ndarray) -> np.ndarray:
        from sklearn.preprocessing import TargetEncoder

        encoder, every = TargetEncoder(target_type="continuous"), np.arange(count)[:, None]
        outcomes = (1.0 * (table.y == code) if amounts is None else amounts for code in codes)
        fits = (encoder.fit(level[rows, None], outcome[rows]) for outcome in outcomes)
        return np.hstack([fit.transform(every) for fit in fits])

    families, family = np.unique(table.families, return_inverse=True)
    fold = (table.rng.permutation(len(families)) % _FOLDS)[family]
    values = np.empty((len(table), len(codes)))
    for each in np.unique(fold):
        if not (others := real & (fold != each)).any():
            raise bf.DataError("Too few real rows are left to cross-fit.", "Use `frequency`.")
        values[fold == each] = rates(others)[level[fold == each]]
    table.training_values |= dict(zip(names, values.T, strict=True))
    return {"names": names, "values": rates(real)}


def _codes(column: pd.Series, match: toolkit.Matcher) -> np.ndarray:
    levels = len(match.written)
    return np.where(column.isna(), levels, match(column) % (levels + 2))


def _levels(column: pd.Series, most: int | None) -> tuple[list[str], bool]:
    """The levels, sorted; and whether any value is missing."""
    known = column.dropna()
    _, first, counts = np.unique(toolkit.level_codes(known), return_index=True, return_counts=True)
    common = first[np.argsort(-counts, kind="stable")[:most]]
    levels = sorted(str(value) for value in known.iloc[common].tolist())
    if all(toolkit.as_number(level) is not None for level in levels):
        levels.sort(key=float)
    return levels, len(known) < len(column)


def _in_given_order(name: str, levels: list[str], order: list[str]) -> list[str]:
    listed = set(order)
    if unlisted := [repr(level) for level in levels if level not in listed]:
        raise bf.DataError(
            f"The `order` of {name!r} lacks {toolkit.listing(unlisted)}.", "List every level."
        )
    return order
