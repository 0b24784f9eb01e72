"""Gives new rows the treatment that the test rows had."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from balanceflow.apply.dtypes import conformed, gaps_like, is_whole, typing_for
from balanceflow.apply.new_rows import options_of, read_new_rows
from balanceflow.apply.usage import Usage, usage_of
from balanceflow.errors import DataError, RecipeError
from balanceflow.io.formats import format_of
from balanceflow.io.options import Loaded
from balanceflow.io.write.staging import Staging
from balanceflow.io.write.table import Columns
from balanceflow.names import listing
from balanceflow.recipe.plan import Plan, PlannedStep
from balanceflow.runner.context import Context
from balanceflow.runner.fitted import EDITING_KINDS, read_fitted, recipe_stamp, steps_before
from balanceflow.runner.loading import with_classes
from balanceflow.runner.settings import paths_of
from balanceflow.runner.shaping import edited
from balanceflow.steps.values import Matcher
from balanceflow.table.cells import LocalCells


@dataclass(frozen=True)
class Applied:
    rows: int
    columns: list[str]
    notes: list[str]


def apply(
    plan: Plan,
    new: str,
    out: Path,
    staging: Staging,
    *,
    format: str | None = None,
    reading: Mapping[str, Any] | None = None,
) -> Applied:
    """Stage the treated rows for `out`. `reading` holds options of `load` for `new` alone."""
    format = format_of(str(out), format)
    export = _fitted_export(plan)
    _guard(plan, new, out, staging)
    fitted = _current_fitted(plan, export)
    usage = usage_of(fitted)
    loaded = _read(plan, new, fitted, usage, reading or {})
    frame, notes = _as_trained(loaded, fitted, usage), loaded.notes
    edits = [each for each in steps_before(plan, export) if each.step.kind in EDITING_KINDS]
    for planned, step in zip(edits, fitted["steps"], strict=True):
        assert planned.step.apply is not None
        with Context(plan, planned).blamed():
            notes += _unseen_levels(frame, step["learned"]) if planned.name == "encode" else []
            frame = edited(frame, planned.step.apply, step["learned"])
    absent = {name for name, source in usage.sources.items() if source not in loaded.frame}
    frame = frame[[name for name in frame.columns if name not in absent]]
    if carried := sorted(absent - {fitted["target"]}):
        notes.append(f"Carried in training, and absent here: {listing(carried)}.")
    target = fitted["target"] if fitted["target"] in frame else None
    others = [name for name in frame.columns if name not in {target, *fitted["features"]}]
    LocalCells(frame).export(out, format, Columns(target, others), staging)
    return Applied(len(frame), list(frame.columns), notes)


def _fitted_export(plan: Plan) -> PlannedStep:
    for planned in reversed(plan.steps):
        if planned.name == "export" and planned.parameters["fitted"]:
            return planned
    raise RecipeError(
        "The recipe exports no fitted file, which holds what its steps learned.",
        "Add `fitted: out/fitted.json` to the keys of `export`, and run the recipe.",
    )


def _guard(plan: Plan, new: str, out: Path, staging: Staging) -> None:
    staging.protect(Path(new).absolute(), "the new rows")
    for path, what in [(plan.path, "the recipe"), *((x.file, "a plugin") for x in plan.plugins)]:
        if path:
            staging.protect(path, what)
    for planned in plan.steps:
        for written in paths_of(planned, "input"):
            staging.protect(plan.locate(written), "an input of the recipe")
        for written in paths_of(planned, "output"):
            staging.protect(plan.locate(written), "an output of the recipe")
    staging.claim(out)


def _current_fitted(plan: Plan, export: PlannedStep) -> dict[str, Any]:
    written = export.parameters["fitted"]
    fitted = read_fitted(plan.locate(written))
    if fitted["recipe"] != recipe_stamp(plan, export):
        raise DataError(
            f"{written} is stale: the recipe or a plugin has changed since the run that wrote it.",
            "Run the recipe again, or put it back as it was; `balanceflow status` says what "
            "differs. If that run had --set, give the same here.",
        )
    return fitted


def _read(
    plan: Plan, new: str, fitted: Mapping[str, Any], usage: Usage, reading: Mapping[str, Any]
) -> Loaded:
    dtypes, target = fitted["dtypes"], _loaded_target(fitted, usage)
    features = {usage.sources[name] for name in fitted["features"] if name in usage.sources}
    needed = [name for name in dtypes if name in features | usage.opaque and name != target]
    used = {*usage.sources.values(), *usage.opaque}
    typing = {x: fitted["typing"].get(x) or typing_for(dtypes[x]) for x in dtypes if x in used}
    options = options_of(plan.steps[0])
    try:
        return read_new_rows(new, options, reading, typing, list(dtypes), needed, target)
    except DataError as error:
        if "`" in error.fix:
            error.fix += " For this file alone, give a key as --read KEY=VALUE; `types` is settled."
        raise


def _loaded_target(fitted: Mapping[str, Any], usage: Usage) -> str:
    return str(usage.sources.get(fitted["target"], fitted["target"]))


def _as_trained(loaded: Loaded, fitted: Mapping[str, Any], usage: Usage) -> pd.DataFrame:
    """Every column of training; gaps stand in for those that no result depends on."""
    columns = {}
    for name, dtype in fitted["dtypes"].items():
        if name not in loaded.frame:
            columns[name] = gaps_like(dtype, loaded.frame.index)
            continue
        column = columns[name] = conformed(loaded.frame[name], dtype)
        if name in usage.matched and is_whole(dtype) and column.dtype.kind == "f":
            row = int((column.notna() & (column % 1 != 0)).argmax())
            raise DataError(
                f"The recipe looks {name!r} up as whole numbers, and it has {column[row]} "
                f"({loaded.name_row(row)}).",
                "Correct the cell, or declare the column a `number` in `load` and run again.",
            )
    cells, target = LocalCells(pd.DataFrame(columns)), _loaded_target(fitted, usage)
    return (with_classes(cells, target)[0] if target in loaded.frame else cells).frame()


def _unseen_levels(frame: pd.DataFrame, learned: Mapping[str, Any]) -> list[str]:
    notes = []
    for name, how in learned.items():
        column = frame[name].dropna()
        unseen = column[Matcher("category", how["as_typed"], how["levels"])(column) < 0]
        if len(unseen):
            levels = listing((repr(str(level)) for level in unseen.unique()), 5)
            code = "all zeros" if "names" in how else "-1"
            notes.append(
                f"In {len(unseen):,} of the rows, {name} has a level that `encode` did not learn, "
                f"which becomes {code}: {levels}."
            )
    return notes
