"""Watches a run, holds it against the lock, and gives the lock's new content."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from balanceflow.errors import DataError, LockMismatch, RecipeError
from balanceflow.io.write.staging import Staging, writing
from balanceflow.lock import differences
from balanceflow.lock.contents import fingerprint, input_hashes
from balanceflow.lock.differences import Mismatch, StepKey
from balanceflow.lock.file import (
    LOCK_VERSION,
    USUAL_ENDING,
    Record,
    SpentLock,
    as_bytes,
    lock_path,
    read_lock,
)
from balanceflow.lock.status import changed_outputs
from balanceflow.recipe.plan import Plan
from balanceflow.recipe.recorded import ELSEWHERE, portable
from balanceflow.version import __version__

if TYPE_CHECKING:
    from balanceflow.lock.digests import Digests
    from balanceflow.runner.execution import Stage

_LIBRARIES = ("numpy", "pandas", "pyarrow", "scikit-learn", "scipy")
_MOST_TOLD = 5
_ACCEPT = "If the change is meant, run without --locked and commit the lock."
_UPGRADE = "To take this release's rows, run once without --locked and commit the lock."
_AS_IN_0_1 = (
    " To stay near the old rows, set `values: exact` in the recipe and `group: none` in a `split`"
    " that names no group. To keep them exactly, install the release that wrote the lock."
)


class Recorder:
    """A watcher for `execute`. With `locked`, it raises LockMismatch at the first difference."""

    def __init__(self, plan: Plan, *, locked: bool = False, writes: bool = True) -> None:
        assert plan.path is not None
        self.path = lock_path(plan.path)
        self._plan, self._locked, self._ending = plan, locked, plan.path.suffix
        self._piped = not plan.path.is_file() or plan.folder.as_posix() in ("/dev", "/dev/fd")
        self._writes = writes and not (locked or plan.overrides or self._piped)
        self._unusable: list[str] = []
        self._earlier = self._read()
        self._earlier_steps = differences.steps_by_key(self._earlier) if self._earlier else {}
        self._settings = differences.settings_of(plan)
        self._steps: dict[StepKey, Record] = {}
        self._written: dict[StepKey, list[str]] = {}
        self._inputs: Future[dict[str, str]] = Future()
        # Hashing frees the interpreter, so it runs while pandas is imported and the table read.
        threading.Thread(target=self._hash_inputs, daemon=True).start()
        if locked:
            self._refuse(self._causes())

    def __call__(self, stage: Stage) -> None:
        key = stage.planned.name, stage.planned.occurrence
        step = {
            **differences.steps_by_key(self._settings)[key],
            "classes": stage.report.classes,
            **{f"{part}_rows": rows for part, rows in stage.report.held_out.items()},
            "digest": self._digests.of_state(stage.state),
        }
        if stage.outputs:
            step["outputs"] = [
                {"path": portable(each.path), "digest": self._digests.of_output(each.content)}
                for each in stage.outputs
            ]
            self._written[key] = [each.path for each in stage.outputs]
        self._steps[key] = step
        if self._locked:
            self._refuse(self._in_rows(key), libraries=True)

    def _changes(self) -> list[str]:
        """How the run so far differs from the lock: every cause, then the first effect."""
        if self._earlier is None:
            return []
        causes = [each.message for each in self._causes()]
        if len(causes) > _MOST_TOLD + 1:
            causes[_MOST_TOLD:] = [f"There are {len(causes) - _MOST_TOLD:,} more changes."]
        return [*causes, *self._effect()]

    def warnings(self) -> list[str]:
        """For a run that writes nothing: whether it is still the run that the lock describes."""
        changes = self._changes()
        if self._earlier and not changes:
            return [
                f"{change} Its rows may not be those described here. "
                "If a run with --set wrote it, give the same here."
                for change in changed_outputs(self._plan, self._earlier)
            ]
        same = [] if self._effect() else ["The steps that it shares gave the same rows."]
        told = " ".join([f"This run no longer matches {self.path.name}.", *changes, *same])
        return [told] if changes else self._unusable

    def finish(self, staging: Staging) -> list[str]:
        """Stage the lock if it is to change. Gives the notes for the user."""
        return [*self._left_behind(), *self._renew(staging)]

    def _left_behind(self) -> Iterator[str]:
        before, now = (
            {each["path"] for step in steps.values() for each in step.get("outputs", ())}
            for steps in (self._earlier_steps, self._steps)
        )
        for name in sorted(before - now):
            if name.startswith(ELSEWHERE) or os.path.exists(self._plan.resolve(name)):
                yield f"{name} is from an earlier run. Do not use it with this run's outputs."

    def _renew(self, staging: Staging) -> list[str]:
        if self._plan.overrides and not self._locked:
            return [f"Because of --set, {self.path.name} was left as it is."]
        if self._piped:
            return ["The recipe is not a file, so it has no lock."]
        libraries = self._other_libraries()
        if self._locked:
            return [f"The rows match the lock, though with {libraries}."] if libraries else []
        record = self._record(staging)
        if record == self._earlier:
            return []
        notes = [f"{cause} This run replaces it." for cause in self._unusable]
        if changes := self._changes() + [f"The libraries are now {libraries}."] * bool(libraries):
            same = [] if self._effect() else ["The rows are the same."]
            notes.append(" ".join([f"Since the last {self.path.name}:", *changes, *same]))
        try:
            staged = staging.record(self.path)
        except RecipeError as refusal:
            return [*notes, f"The lock was not written. {refusal.cause}"]
        with writing(self.path):
            staged.write_bytes(as_bytes(record))
        return notes

    @cached_property
    def _digests(self) -> Digests:
        from balanceflow.lock.digests import Digests

        return Digests()

    def _read(self) -> Record | None:
        try:
            earlier = read_lock(self.path)
        except LockMismatch as unusable:
            if self._locked:
                raise
            if self._writes and not isinstance(unusable, SpentLock):
                raise DataError(unusable.cause, unusable.fix) from None
            self._unusable.append(unusable.cause)
            return None
        if earlier is None and self._locked:
            raise LockMismatch(
                f"There is no lock {self.path.name} beside the recipe.",
                "Run without --locked to write it, and commit it.",
            )
        return earlier

    def _hash_inputs(self) -> None:
        try:
            self._inputs.set_result(input_hashes(self._plan))
        except BaseException as error:
            self._inputs.set_exception(error)

    def _causes(self) -> Iterator[Mismatch]:
        assert self._earlier is not None
        yield from differences.in_settings(self._earlier, self._settings)
        yield from differences.in_inputs(self._earlier["inputs"], self._inputs.result(), self._plan)

    def _effect(self) -> list[str]:
        """The first step that gave other rows, if any."""
        for key in self._steps:
            if key in self._earlier_steps:
                for each in self._in_rows(key):
                    return [each.message]
        return []

    def _in_rows(self, key: StepKey) -> Iterator[Mismatch]:
        assert self._earlier is not None
        # Another release may add to the fitted file, which follows from the rows and settings.
        fitted = (path for x in self._plan.steps for path in x.holding("fitted").values())
        spared = [] if self._locked_release == __version__ else list(map(portable, fitted))
        return differences.in_rows(key, self._earlier_steps[key], self._steps[key], spared)

    def _refuse(self, found: Iterable[Mismatch], libraries: bool = False) -> None:
        for difference in found:
            if libraries and self._locked_release != __version__:
                raise LockMismatch(
                    f"The run differs from {self.path.name}. {difference.message} The recipe and "
                    "its inputs are unchanged, so the cause is the release: the lock is from "
                    f"balanceflow {self._locked_release}, and this is {__version__}.",
                    _UPGRADE + _AS_IN_0_1 * self._locked_release.startswith("0.1."),
                )
            others = self._other_libraries() if libraries else ""
            raise LockMismatch(
                f"The run differs from {self.path.name}. {difference.message}"
                + (f" The libraries differ too: {others}." if others else ""),
                _ACCEPT,
            )

    @property
    def _locked_release(self) -> str:
        assert self._earlier is not None
        return str(self._earlier["libraries"].get("balanceflow", __version__))

    def _other_libraries(self) -> str:
        earlier = self._earlier["libraries"] if self._earlier else self._libraries
        return differences.other_libraries(earlier, self._libraries)

    @cached_property
    def _libraries(self) -> dict[str, str]:
        found = {"balanceflow": __version__}
        for name in _LIBRARIES:
            with suppress(metadata.PackageNotFoundError):
                found[name] = metadata.version(name)
        return found

    def _record(self, staging: Staging) -> Record:
        for key, paths in self._written.items():
            for output, path in zip(self._steps[key]["outputs"], paths, strict=True):
                place = self._plan.locate(path)
                if isinstance(place, Path) and (staged := staging.outputs.get(place)):
                    output["file"] = fingerprint(staged)
        return {
            "version": LOCK_VERSION,
            **({} if self._ending == USUAL_ENDING else {"ending": self._ending}),
            "recipe": self._settings["recipe"],
            "plugins": self._settings["plugins"],
            "inputs": self._inputs.result(),
            "steps": list(self._steps.values()),
            "libraries": self._libraries,
        }
