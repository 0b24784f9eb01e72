"""Compares a recipe file's sampling with the alternatives, from end to end."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from balanceflow import threads
from balanceflow.errors import BalanceflowError
from balanceflow.io.write.staging import Staging, writing
from balanceflow.recipe import Plan, load_recipe
from balanceflow.registry import Registry

if TYPE_CHECKING:
    from balanceflow.compare.comparing import Workers
    from balanceflow.compare.results import Judgement
    from balanceflow.report import RunReport
    from balanceflow.runner.execution import Stage


def judge(
    recipe: str | os.PathLike[str],
    *,
    set: Sequence[str] = (),
    plugins: Sequence[str | os.PathLike[str]] = (),
    jobs: int | None = None,
    report: str | os.PathLike[str] | None = None,
    dask: str | None = None,
) -> Judgement:
    """What `balanceflow compare` does. None of the recipe's outputs is written."""
    registry = Registry([Path(file) for file in plugins])
    whole = load_recipe(Path(recipe), registry, set)
    # Only now, so that a mistake in the recipe is reported at once.
    from balanceflow.compare.comparing import compare_from
    from balanceflow.runner.execution import stages
    from balanceflow.runner.folds import fork_position
    from balanceflow.table.engine import Engine

    plan = replace(whole, steps=tuple(x for x in whole.steps if x.step.kind != "sink"))
    with threads.limited_to(jobs), Staging() as staging:
        page, run = None, stages(plan, staging, Engine())
        if report is not None:
            from balanceflow.report import RunReport

            page, page_path = RunReport(plan), Path(report).absolute()
            _protect(whole, plugins, staging)
            staging.claim(page_path)
        notes: list[str] = []
        shared = _watched(islice(run, fork_position(plan.steps)), page, notes)
        judgement = compare_from(deque(shared, 1).pop().state, plan, registry, _workers(dask))
        judgement.notes[:0] = notes
        if page:
            stopped = None
            try:
                for stage in run:
                    page(stage)
            except BalanceflowError as error:
                stopped = error
            with writing(page_path):
                page.write_judgement(judgement, staging.file(page_path), stopped)
            staging.commit()
            judgement.outputs.append(page_path)
    return judgement


def _watched(run: Iterator[Stage], page: RunReport | None, notes: list[str]) -> Iterator[Stage]:
    for stage in run:
        notes += (f"{stage.report.step}: {note}" for note in stage.report.notes)
        if page:
            page(stage)
        yield stage


def _protect(plan: Plan, plugins: Sequence[str | os.PathLike[str]], staging: Staging) -> None:
    from balanceflow.runner.settings import paths_of

    assert plan.path is not None
    staging.protect(plan.path, "the recipe")
    staging.protect(plan.path.with_suffix(".lock"), "the recipe's lock")
    for file in plugins:
        staging.protect(Path(file), "a plugin")
    for planned in plan.steps:
        for path in paths_of(planned, "input"):
            staging.protect(plan.locate(path), "an input")
        for path in paths_of(planned, "output"):
            staging.protect(plan.locate(path), "an output of the recipe")


def _workers(address: str | None) -> Workers | None:
    if address is None:
        return None
    from balanceflow.distributed import task_map

    return partial(task_map, address)
