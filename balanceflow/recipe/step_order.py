"""The checks that no schema can make: the order of steps, and which files they touch."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from balanceflow.recipe.entries import WrittenStep
from balanceflow.recipe.nodes import Mark
from balanceflow.recipe.plan import PlannedStep
from balanceflow.recipe.problems import Problems


def check_order(
    entries: Sequence[WrittenStep | None], mark: Mark | None, is_split: bool, problems: Problems
) -> None:
    """An unknown step could be of any kind, so nothing is concluded from one."""
    known = [entry for entry in entries if entry]
    _check_source(entries, mark, problems)
    _check_split(known, is_split, problems)
    _check_weights(known, problems)
    sinks = [n for n, entry in enumerate(entries) if entry is None or entry.step.kind == "sink"]
    if sinks and (last := entries[sinks[-1]]):
        for entry in filter(None, entries[sinks[-1] + 1 :]):
            if entry.step.kind != "source":
                problems.add(
                    entry.name.mark,
                    f"`{entry.name.text}` comes after the last `{last.name.text}`, "
                    "so it has no effect.",
                    f"Move it above `{last.name.text}`, or remove it.",
                )


def _check_source(
    entries: Sequence[WrittenStep | None], mark: Mark | None, problems: Problems
) -> None:
    sources = [entry for entry in entries if entry and entry.step.kind == "source"]
    if not sources and (not entries or entries[0]):
        problems.add(
            entries[0].name.mark if entries and entries[0] else mark,
            "The recipe has no source of rows.",
            "Start the steps with `- load: FILE` or `- generate`, or give `data` in Python.",
        )
    if sources and sources[0] is not entries[0] and entries[0]:
        name = sources[0].name
        problems.add(name.mark, f"`{name.text}` must be the first step.", "Move it to the top.")
    for entry in sources[1:]:
        problems.add(
            entry.name.mark,
            f"`{entry.name.text}` is a second source, and a recipe has one.",
            "Remove it. To read several like files, give `load` a folder or a glob.",
        )


def _check_split(entries: Sequence[WrittenStep], is_split: bool, problems: Problems) -> None:
    splits = [n for n, entry in enumerate(entries) if entry.step.kind == "split"]
    for position in splits if is_split else splits[1:]:
        problems.add(
            entries[position].name.mark,
            "The rows are split a second time here.",
            "Remove this step: the source already names the parts."
            if is_split
            else "Keep one split. `balanceflow compare` cuts validation folds itself.",
        )
    for entry in entries[: splits[0]] if splits else ():
        if entry.step.is_fitted:
            harm = "change" if entry.step.is_sampler else "be fitted to"
            split = entries[splits[0]].name.text
            problems.add(
                entry.name.mark,
                f"`{entry.name.text}` comes before `{split}`, so it would {harm} the test rows.",
                f"Move it below `{split}`.",
            )


def _check_weights(entries: Sequence[WrittenStep], problems: Problems) -> None:
    for at, entry in enumerate(entries):
        later = [each.name.text for each in entries[at:] if each.step.is_sampler]
        if entry.step.kind == "weights" and later:
            problems.add(
                entry.name.mark,
                f"`{later[-1]}` changes the classes that `{entry.name.text}` has just weighted.",
                f"Move `{entry.name.text}` below `{later[-1]}`.",
            )


def check_files(
    planned: Sequence[tuple[WrittenStep, PlannedStep]], recipe: Path | None, problems: Problems
) -> None:
    taken = {_identity(recipe): "the recipe itself"} if recipe else {}
    roles: tuple[Literal["input", "output"], ...] = ("input", "output")
    for role in roles:
        for entry, step in planned:
            for key, path in ((x, path) for x in step.parameters for path in step.paths(role, x)):
                identity = _identity(
                    (recipe.parent if recipe else Path()) / os.path.expanduser(path)
                )
                if role == "output" and identity in taken:
                    problems.add(
                        entry.mark_of(key),
                        f"Writing {path} would overwrite {taken[identity]}.",
                        "Give each output a path of its own.",
                    )
                owner = f"the input of `{step.name}`" if role == "input" else "another output"
                taken.setdefault(identity, owner)


def _identity(path: Path) -> object:
    """The same for all names of one file, through links too."""
    real = os.path.realpath(path)
    try:
        status = os.stat(real)
    except OSError:
        return os.path.normcase(real)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(real)
