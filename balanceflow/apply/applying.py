"""`apply` from a file to a file, with the fitted file of a recipe."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from balanceflow.apply.new_rows import options_of, read_new_rows
from balanceflow.apply.treatment import treat
from balanceflow.errors import DataError, RecipeError
from balanceflow.io.formats import format_of
from balanceflow.io.write.staging import Staging
from balanceflow.io.write.table import Columns
from balanceflow.recipe.plan import Plan, PlannedStep
from balanceflow.runner.fitted import read_fitted, recipe_stamp
from balanceflow.runner.settings import paths_of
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
    accept_shift: bool = False,
) -> Applied:
    """Stage the treated rows for `out`. `reading` holds options of `load` for `new` alone."""
    format = format_of(str(out), format)
    export = _fitted_export(plan)
    _guard(plan, new, out, staging)
    fitted = _current_fitted(plan, export)
    try:
        loaded = read_new_rows(new, options_of(plan.steps[0]), reading or {}, fitted)
    except DataError as error:
        if "`" in error.fix:
            error.fix += " For this file alone, give a key as --read KEY=VALUE; `types` is settled."
        raise
    frame, notes = treat(
        loaded.frame, fitted, plan, accept_shift=accept_shift, name_row=loaded.name_row
    )
    target = fitted["target"] if fitted["target"] in frame else None
    others = [name for name in frame.columns if name not in {target, *fitted["features"]}]
    LocalCells(frame).export(out, format, Columns(target, others), staging)
    return Applied(len(frame), list(frame.columns), [*loaded.notes, *notes])


def _fitted_export(plan: Plan) -> PlannedStep:
    for planned in reversed(plan.steps):
        if planned.name == "export" and planned.parameters["fitted"]:
            return planned
    raise RecipeError(
        "The recipe exports no fitted file, which holds what its steps fitted.",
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
