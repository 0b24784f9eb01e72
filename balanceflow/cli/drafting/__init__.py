"""Profiles a table and drafts a first recipe for it: `balanceflow init`."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from balanceflow.cli.drafting.recipe_text import draft_recipe, flow
from balanceflow.cli.drafting.table_summary import Profile, profile_table
from balanceflow.errors import DataError, RecipeError
from balanceflow.io.options import Question
from balanceflow.io.write.staging import Staging, writing
from balanceflow.recipe import load_recipe
from balanceflow.recipe.plan import Plan
from balanceflow.registry import Registry


def init(
    data: Path, target: str, recipe: Path, overrides: Sequence[str] = (), replace: bool = False
) -> Profile:
    if recipe.exists() and not replace:
        raise RecipeError(
            f"{recipe} is already there.", "Name another file with -o, or replace it with --force."
        )
    plan = _loading_plan(data, target, overrides)
    with Staging() as staging:
        staging.protect(data, "the table")
        staging.claim(recipe)
        try:
            profile = profile_table(plan)
        except DataError as error:
            error.place = ""
            if isinstance(error, Question):
                error.fix += " Give `init` a key of `load` as --set load.KEY=VALUE."
            raise
        source = plan.steps[0]
        defaults = {each.name: each.default for each in source.step.parameters()}
        given = {key: value for key, value in source.parameters.items() if value != defaults[key]}
        given["path"] = _seen_from(recipe, data)
        with writing(recipe):
            staging.file(recipe).write_bytes(draft_recipe(profile, plan, given, recipe).encode())
        staging.commit()
    return profile


def _loading_plan(data: Path, target: str, overrides: Sequence[str]) -> Plan:
    """Through a real recipe, so that `--set` is read and checked as everywhere else."""
    recipe = {"version": 1, "target": target, "steps": [{"load": {"path": str(data.absolute())}}]}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "recipe.yaml")
        file.write_text(flow(recipe), encoding="utf-8")
        return load_recipe(file, Registry(), overrides)


def _seen_from(recipe: Path, data: Path) -> str:
    """Relative where the two share a folder below the root, so that they can move together."""
    folder, data = recipe.parent.resolve(), data.parent.resolve() / data.name
    if folder.parts[:2] != data.parts[:2]:
        return data.as_posix()
    return Path(os.path.relpath(data, folder)).as_posix()
