"""Writes the commented recipe that suits a profile."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from balanceflow.cli.drafting.table_summary import ColumnSummary, Profile
from balanceflow.recipe.plan import RECIPE_VERSION, Plan
from balanceflow.table.identifiers import named_like_id

_LARGE_TABLE = 50_000
_ENOUGH_OF_A_CLASS = 2_000
_FEWEST_GROUPS = 50
_FEWEST_TO_BLEND = 5


def draft_recipe(profile: Profile, plan: Plan, load: Mapping[str, Any], recipe: Path) -> str:
    ids = [column.name for column in profile.columns if _is_repeated_id(column, profile)]
    carry = list(dict.fromkeys([*plan.carry, *ids]))
    lines = [
        "# Run this with `balanceflow run`; `balanceflow compare` says whether the sampling helps.",
        f"version: {RECIPE_VERSION}",
        f"target: {flow(profile.target.name)}",
        f"seed: {plan.seed}",
    ]
    if plan.distance != Plan.distance:
        lines.append(f"distance: {plan.distance}")
    if carry:
        lines.append(f"carry: {flow(carry)}  # these travel with their rows and are not features")
    steps = [
        f"- load: {flow(load['path'] if len(load) == 1 else dict(load))}",
        *_cleaning(profile),
        *_splitting(profile, ids),
        *_sampling(profile, carry),
        *_exporting(recipe),
    ]
    return "\n".join([*lines, "steps:", *(f"  {line}".rstrip() for line in steps), ""])


def flow(value: object) -> str:
    """A value as one line of YAML, whatever its text holds."""
    text = yaml.dump(
        [value],
        Dumper=_OneLine,
        default_flow_style=True,
        allow_unicode=True,
        sort_keys=False,
        width=math.inf,
    )
    return text.strip()[1:-1]


class _OneLine(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar(
            "tag:yaml.org,2002:str", data, None if data.isprintable() else '"'
        )


_OneLine.add_representer(str, _OneLine.represent_str)


def _is_repeated_id(column: ColumnSummary, profile: Profile) -> bool:
    return (
        column.role != "target"
        and column.type in ("integer", "category")
        and not column.declared
        and named_like_id(column.name)
        and _FEWEST_GROUPS <= column.distinct < profile.rows - column.missing
    )


def _cleaning(profile: Profile) -> Iterator[str]:
    if missing := profile.target.missing:
        yield f"# Rows with no label: {missing:,}."
        yield f"- drop_missing: {flow([profile.target.name])}"
    if _has_lone_rows(profile) and _usable_classes(profile) > 1:
        yield "# A class of one row can be neither tested nor blended."
        yield "- drop_rare_classes: 2"
    if profile.repeated_rows:
        yield f"# Rows that repeat another: {profile.repeated_rows:,}. If by mistake, drop them:"
        yield "# - drop_duplicates"


def _splitting(profile: Profile, ids: list[str]) -> Iterator[str]:
    yield ""
    yield "# No later step adds to the test rows, drops one or is fitted to them."
    if ids:
        yield "# This id repeats, so all the rows of one id stay on the same side."
        yield f"- split: {flow({'test': 0.2, 'group': ids[0]})}"
    else:
        share = 0.2 if max(profile.classes.values()) > 2 else 0.5
        yield f"- split: {{test: {share}}}"
    if dates := [column.name for column in profile.columns if column.type == "date"]:
        yield "# To predict the future, hold out the latest rows instead:"
        yield f"# - split: {flow({'test': 0.2, 'time': dates[0]})}"


def _sampling(profile: Profile, carry: list[str]) -> Iterator[str]:
    yield ""
    features = [x for x in profile.columns if x.role == "feature" and x.name not in carry]
    smallest = min(n for n in profile.classes.values() if n > 1 or _usable_classes(profile) < 2)
    if profile.rows >= _LARGE_TABLE:
        yield "# A large table can spare rows, so the larger classes are cut down."
        ratio = 1 if 2 * smallest >= _ENOUGH_OF_A_CLASS else smallest / _ENOUGH_OF_A_CLASS
        if ratio < 1:
            yield "# The smallest class is tiny; equal classes would leave too few rows."
        yield f"- random_under: {{ratio: {float(f'{ratio:.1g}'):g}}}"
    elif not features or smallest < _FEWEST_TO_BLEND:
        yield "# There is too little to blend, so the smaller classes' rows are repeated."
        yield "- random_over: {ratio: 1}"
    else:
        yield "# A small table cannot spare rows, so the smaller classes get new ones."
        yield "- smote: {ratio: 1}  # smallest class : largest class afterwards"
    yield ""
    offers = {
        "impute": any(column.missing for column in features),
        "encode": any(column.type == "category" for column in features),
    }
    if wanted := [name for name, useful in offers.items() if useful]:
        yield "# For a model that takes only numbers, none missing:"
        yield from (f"# - {name}" for name in wanted)


def _exporting(recipe: Path) -> Iterator[str]:
    yield "- export:"
    for part in ("train", "test", "provenance"):
        yield f"    {part}: {flow(f'out/{recipe.stem}-{part}.csv')}"


def _has_lone_rows(profile: Profile) -> bool:
    return 1 in profile.classes.values()


def _usable_classes(profile: Profile) -> int:
    return sum(n > 1 for n in profile.classes.values())
