"""The checks that no schema can make: the order of steps, and which files they touch."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from balanceflow.recipe.entries import WrittenStep
from balanceflow.recipe.nodes import Mark
from balanceflow.recipe.plan import PlannedStep
from balanceflow.recipe.problems import Problems

Misplaced = Iterator[tuple[WrittenStep, str, str]]
"""Steps that are out of order, each with the cause and the fix."""


def check_order(
    entries: Sequence[WrittenStep | None], mark: Mark | None, is_split: bool, problems: Problems
) -> None:
    """An unknown step could be of any kind, so nothing is concluded from one."""
    known = [entry for entry in entries if entry]
    if not entries or (entries[0] and all(entry.step.kind != "source" for entry in known)):
        problems.add(
            known[0].name.mark if known else mark,
            "The recipe has no source of rows.",
            "Start the steps with `- load: FILE` or `- generate`, or give `data` in Python.",
        )
    misplaced = [*_sources(entries), *_splits(known, is_split), *_weights(known), *_idle(entries)]
    for entry, cause, fix in misplaced:
        problems.add(entry.name.mark, cause, fix)


def _sources(entries: Sequence[WrittenStep | None]) -> Misplaced:
    sources = [entry for entry in entries if entry and entry.step.kind == "source"]
    if sources and entries[0] and sources[0] is not entries[0]:
        yield sources[0], f"{sources[0]} must be the first step.", "Move it to the top."
    for entry in sources[1:]:
        fix = "Remove it. To read several like files, give `load` a folder or a glob."
        yield entry, f"{entry} is a second source, and a recipe has one.", fix


def _splits(entries: Sequence[WrittenStep], is_split: bool) -> Misplaced:
    splits = [n for n, entry in enumerate(entries) if entry.step.kind == "split"]
    fix = "Keep one split. `balanceflow compare` cuts validation folds itself."
    if is_split:
        fix = "Remove this step: the source already names the parts."
    for position in splits if is_split else splits[1:]:
        yield entries[position], "The rows are split a second time here.", fix
    for entry in entries[: splits[0]] if splits else ():
        if entry.step.is_fitted:
            split, harm = entries[splits[0]], "change" if entry.step.is_sampler else "be fitted to"
            cause = f"{entry} comes before {split}, so it would {harm} the test rows."
            yield entry, cause, f"Move it below {split}."


def _weights(entries: Sequence[WrittenStep]) -> Misplaced:
    last = max((n for n, entry in enumerate(entries) if entry.step.is_sampler), default=0)
    for entry in entries[:last]:
        if entry.step.kind == "weights":
            cause = f"{entries[last]} changes the classes that {entry} has just weighted."
            yield entry, cause, f"Move {entry} below {entries[last]}."


def _idle(entries: Sequence[WrittenStep | None]) -> Misplaced:
    sinks = [n for n, entry in enumerate(entries) if entry is None or entry.step.kind == "sink"]
    if sinks and (last := entries[sinks[-1]]):
        for entry in filter(None, entries[sinks[-1] + 1 :]):
            if entry.step.kind != "source":
                cause = f"{entry} comes after the last {last}, so it has no effect."
                yield entry, cause, f"Move it above {last}, or remove it."


def check_files(
    planned: Sequence[tuple[WrittenStep, PlannedStep]], recipe: Path | None, problems: Problems
) -> None:
    folder = recipe.parent if recipe else Path()
    taken = {_identity(recipe, Path()): "the recipe itself"} if recipe else {}
    for _, step in planned:
        for path in step.paths("input"):
            taken.setdefault(_identity(path, folder), f"the input of `{step.name}`")
    for entry, step in planned:
        for key in step.parameters:
            for path in step.paths("output", key):
                if (identity := _identity(path, folder)) in taken:
                    cause = f"Writing {path} would overwrite {taken[identity]}."
                    problems.add(entry.mark_of(key), cause, "Give each output a path of its own.")
                taken.setdefault(identity, "another output")


def _identity(path: str | Path, folder: Path) -> object:
    """The same for all names of one file, through links too."""
    real = os.path.realpath(folder / os.path.expanduser(path))
    try:
        status = os.stat(real)
    except OSError:
        return os.path.normcase(real)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(real)
