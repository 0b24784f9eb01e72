"""The sink through which export steps write, and the guard that keeps outputs off inputs."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from balanceflow import progress
from balanceflow.api.sink import Part, Sink
from balanceflow.errors import DataError
from balanceflow.io.formats import format_of
from balanceflow.io.write.staging import Staging, writing
from balanceflow.io.write.table import Columns
from balanceflow.recipe.plan import Plan
from balanceflow.runner.context import Context
from balanceflow.runner.fitted import fitted_document
from balanceflow.runner.folds import cut_folds, fold_steps, once_each
from balanceflow.runner.settings import paths_of
from balanceflow.runner.state import State
from balanceflow.table.cells import Cells
from balanceflow.table.engine import Origin


@dataclass(frozen=True)
class Output:
    path: str
    """As the recipe has it."""
    content: Cells | Path
    """The rows written, or else the staged file or folder."""


class RunSink(Sink):
    def __init__(
        self, state: State, context: Context, staging: Staging, origin: Origin, fork: State
    ) -> None:
        self._state, self._context, self._staging = state, context, staging
        self._origin, self._fork = origin, fork
        self.target = state.roles.target
        self.has_split = state.test is not None
        self.note = context.note
        self.outputs: list[Output] = []

    def frame(self, part: Part = "train") -> pd.DataFrame:
        return self._cells(part).frame()

    def file(self, path: str) -> Path:
        staged = self._staging.file(self._context.plan.locate(path))
        self.outputs.append(Output(path, staged))
        return staged

    def write(self, part: Part, path: str, format: str | None = None) -> None:
        cells = self._cells(part)
        columns = Columns() if part == "provenance" else _columns(self._state, cells)
        destination = self._context.plan.locate(path)
        cells.export(destination, format_of(path, format), columns, self._staging)
        self.outputs.append(Output(path, cells))

    def write_fitted(self, path: str) -> None:
        document = fitted_document(self._state, self._origin, self._context)
        text = json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False)
        with writing(self._context.plan.locate(path)):
            self.file(path).write_bytes(f"{text}\n".encode())

    def write_folds(self, path: str, format: str = "csv") -> None:
        plan, engine, sink = self._context.plan, self._context.engine, self._context.planned
        if not sink.parameters.get("folds"):
            raise self._context.breach("`write_folds` needs a parameter called `folds` to be set")
        steps = fold_steps(plan.steps[: plan.steps.index(sink)])
        folds = cut_folds(self._fork, steps, plan, engine, self.note)
        folder = self._staging.folder(plan.locate(path))
        said: list[tuple[str, str]] = []
        with progress.task("folds", len(folds)) as done:
            for index in range(len(folds)):
                notes: list[str] = []
                state = folds.run(index, steps, plan, engine, notes.append)
                self._write_fold(state, folder, folds.name(index).replace(" ", "_"), format)
                said += ((folds.name(index), note) for note in notes)
                done(1)
        for name, note in once_each(said):
            self.note(f"In {name}, {note}")
        self.outputs.append(Output(path, folder))

    def _write_fold(self, state: State, folder: Path, name: str, format: str) -> None:
        assert state.test is not None
        # Into the staged folder, which still waits for the whole run to succeed.
        with Staging() as files:
            for side, part in (("train", state.train), ("validation", state.test)):
                path = folder / f"{name}_{side}.{format}"
                part.cells.export(path, format, _columns(state, part.cells), files)
            files.commit()

    def _cells(self, part: Part) -> Cells:
        if part == "provenance":
            train, test = self._state.train, self._state.test
            lines = self._state.ledger.lines(train.rows, test.rows if test else None)
            return self._context.engine.hold_provenance(lines)
        if part == "train":
            return self._state.train.cells
        if self._state.test is None:
            raise DataError("There are no test rows.", "Add a `split` step before this one.")
        return self._state.test.cells


def _columns(state: State, cells: Cells) -> Columns:
    others = [part.cells for part in (state.train, state.test) if part and part.cells is not cells]
    roles = state.roles
    return Columns(roles.target, list(roles.carried), lambda: [each.frame() for each in others])


def guard_files(plan: Plan, staging: Staging) -> None:
    """Before any work is done, refuse an output that would land on anything precious."""
    if plan.path:
        staging.protect(plan.path, "the recipe")
    for plugin in plan.plugins:
        if plugin.file:
            staging.protect(plugin.file, "a plugin")
    for planned in plan.steps:
        for path in paths_of(planned, "input"):
            staging.protect(plan.locate(path), "an input")
    for planned in plan.steps:
        with Context(plan, planned).blamed():
            for path in paths_of(planned, "output"):
                destination = plan.locate(path)
                is_folder = isinstance(destination, Path) and (
                    os.path.isdir(destination) or not destination.suffix
                )
                staging.claim(destination, folder=is_folder)
