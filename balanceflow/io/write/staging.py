"""Holds outputs aside until a run has succeeded, and keeps them off its inputs."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path
from typing import Self

from balanceflow.io.urls import Url
from balanceflow.io.write import publishing
from balanceflow.io.write.destinations import (
    PARTS_LIST,
    foreign_files,
    refuse_address,
    refuse_overlap,
    refuse_unwritable,
    resolved,
    within,
    writing,
    written_twice,
)
from balanceflow.io.write.uploads import Uploads, discard

__all__ = ["Staging", "writing"]


class Staging:
    """Gives out temporary paths, and moves them all into place on `commit` or removes them all."""

    def __init__(self) -> None:
        self.outputs: dict[Path, Path] = {}
        """From each destination, as it was given, to its staged path."""
        self.uploads = Uploads(self._claim_again)
        """The outputs that go to a URL."""
        self._protected: list[tuple[Path | Url, str]] = []
        self._claimed: dict[Path | Url, bool] = {}
        self._record: Path | None = None
        self._made: list[Path] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with publishing.uninterrupted():
            for staged in self.outputs.values():
                publishing.remove(staged)
            for folder in reversed(self._made):
                with contextlib.suppress(OSError):
                    folder.rmdir()
        self.uploads.clear()

    @property
    def destinations(self) -> list[Path | Url]:
        return [*self.outputs, *self.uploads.staged]

    def protect(self, path: Path | Url | str, what: str) -> None:
        """Keep outputs off a file, out of a folder, or from matching a glob."""
        path = Path(path) if isinstance(path, str) else path
        self._protected.append((path, what))
        for output in self._claimed:
            refuse_overlap(output, path, what)

    def claim(self, path: Path | Url | str, *, folder: bool = False) -> None:
        """Refuse, before any work is done, a destination that must not or cannot be written."""
        path = Path(path) if isinstance(path, str) else path
        if isinstance(path, Url):
            refuse_address(path)
        for protected, what in self._protected:
            refuse_overlap(path, protected, what)
        for other in self._claimed:
            if within(path, other) or within(other, path):
                raise written_twice(path, other)
        refuse_unwritable(path, folder)
        self._claimed[path] = folder

    def file(self, path: Path | Url | str) -> Path:
        if isinstance(path, Url):
            return self.uploads.here(path, folder=False)
        staged = self._stage(Path(path), folder=False)
        with writing(path):
            staged.touch(exist_ok=False)
            if Path(path).is_file():
                # Before any row is written, so that a private file's rows are never readable.
                shutil.copymode(path, staged)
        return staged

    def folder(self, path: Path | Url | str) -> Path:
        if isinstance(path, Url):
            return self.uploads.here(path, folder=True)
        staged = self._stage(Path(path), folder=True)
        with writing(path):
            staged.mkdir()
            if Path(path).is_dir():
                shutil.copymode(path, staged)
        return staged

    def record(self, path: Path) -> Path:
        """Stage, last of all, a file that describes the outputs. It may lie among the inputs."""
        self._protected.clear()
        self._record = path
        return self.file(path)

    def commit(self) -> None:
        self.uploads.upload()
        with publishing.in_turn(self.destinations):
            for path, staged in self.outputs.items():
                refuse_unwritable(path, self._claimed[path])
                with writing(path):
                    _complete_folder(staged, path) if staged.is_dir() else _flush(staged)
            with publishing.uninterrupted():
                self._publish()

    def _publish(self) -> None:
        with contextlib.ExitStack() as undo:
            shelves = publishing.make_way(filter(self._must_make_way, self.outputs), undo)
            earlier_uploads = self.uploads.publish(undo)
            for path, staged in self.outputs.items():
                with writing(path):
                    undo.callback(publishing.remove, staged.replace(resolved(path)))
            undo.pop_all()
        self._made.clear()
        publishing.discard_earlier(shelves, self.outputs)
        for url in earlier_uploads:
            discard(url)

    def _must_make_way(self, path: Path) -> bool:
        """A lone file, or the record, is replaced by the very last move and is never absent."""
        is_last = path == self._record or len(self.destinations) == 1
        return not is_last or path.is_dir() or self.outputs[path].is_dir()

    def _claim_again(self, path: Path | Url, folder: bool = False) -> None:
        if path in self.destinations:
            raise written_twice(path, path)
        self._claimed.pop(path, None)
        self.claim(path, folder=folder)

    def _stage(self, path: Path, folder: bool) -> Path:
        self._claim_again(path, folder)
        real = resolved(path)
        with writing(path):
            self._made += [parent for parent in reversed(real.parents) if not parent.exists()]
            real.parent.mkdir(parents=True, exist_ok=True)
            publishing.sweep(real.parent)
        self.outputs[path] = publishing.hidden_in(real.parent)
        return self.outputs[path]


def _complete_folder(staged: Path, path: Path) -> None:
    names = sorted(each.name for each in staged.iterdir())
    (staged / PARTS_LIST).write_text("".join(f"{name}\n" for name in names), "utf-8")
    for each in staged.rglob("*"):
        if each.is_file():
            _flush(each)
    # Only hidden files, such as .gitignore, get this far. They stay.
    for each in foreign_files(path):
        if each.is_dir() and not each.is_symlink():
            shutil.copytree(each, staged / each.name, symlinks=True)
        else:
            shutil.copy2(each, staged / each.name, follow_symlinks=False)


def _flush(file: Path) -> None:
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())
