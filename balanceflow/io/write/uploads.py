"""Stages the outputs that go to a URL: each beside its destination, under a hidden name."""

from __future__ import annotations

import contextlib
import fnmatch
import glob
import shutil
import tempfile
import uuid
from functools import cached_property
from pathlib import Path

from balanceflow.errors import DataError, RecipeError
from balanceflow.io.urls import Url
from balanceflow.io.write.destinations import PARTS_LIST, foreign_refusal, written_twice


class Uploads:
    def __init__(self) -> None:
        self.staged: dict[Url, Url] = {}
        self._written_here: dict[Url, Path] = {}
        self._protected: list[tuple[Url, str]] = []
        self._claimed: list[Url] = []

    def protect(self, url: Url, what: str) -> None:
        self._protected.append((url, what))
        for output in self._claimed:
            _refuse_overlap(output, url, what)

    def claim(self, url: Url) -> None:
        if (
            url.is_web
            or glob.has_magic(url.text)
            or "/" not in url.text.split("://")[1].rstrip("/")
        ):
            raise RecipeError(
                f"Cannot write {url}.",
                "Name a file in storage that takes uploads, such as s3://bucket/train.parquet.",
            )
        for protected, what in self._protected:
            _refuse_overlap(url, protected, what)
        for other in self._claimed:
            if _within(url, other) or _within(other, url):
                raise written_twice(url, other)
        _refuse_foreign(url)
        self._claimed.append(url)

    def beside(self, url: Url) -> Url:
        """The place to fill in place of `url`."""
        if url in self.staged:
            raise written_twice(url, url)
        if url not in self._claimed:
            self.claim(url)
        with url.parent.reached("write") as (system, parent):
            if not system.exists(parent):
                system.makedirs(parent, exist_ok=True)
        self.staged[url] = _hidden(url, "tmp")
        return self.staged[url]

    def here(self, url: Url, folder: bool) -> Path:
        """A file or folder on this machine, which `upload` sends."""
        local = self._written_here[url] = self._scratch / self.beside(url).name
        local.mkdir() if folder else local.touch()
        return local

    def upload(self) -> None:
        for url, staged in self.staged.items():
            _refuse_foreign(url)
            with staged.reached("write") as (system, path):
                if local := self._written_here.get(url):
                    system.put(str(local), path, recursive=local.is_dir())
                if system.isdir(path):
                    names = sorted({name.partition("/")[0] for name in files_in(staged)})
                    listed = "".join(f"{name}\n" for name in names)
                    system.pipe_file(f"{path}/{PARTS_LIST}", listed.encode())

    def publish(self, undo: contextlib.ExitStack) -> list[Url]:
        """Moves all into place. Gives the places at which `undo` keeps the earlier outputs."""
        earlier = []
        for url, staged in self.staged.items():
            aside = _hidden(url, "old")
            earlier.append(aside)
            try:
                _move(url, aside)
            except DataError:
                _fill_up(url, aside)
                raise
            undo.callback(_put_back, aside, url)
            _move(staged, url)
        return earlier

    def clear(self) -> None:
        for staged in self.staged.values():
            discard(staged)
        if self._written_here:
            shutil.rmtree(self._scratch, ignore_errors=True)

    @cached_property
    def _scratch(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="balanceflow-"))


def files_in(folder: Url) -> list[str]:
    """By their names relative to it."""
    with folder.reached("list") as (system, path):
        return [name[len(path) + 1 :] for name in system.find(path)]


def discard(url: Url) -> None:
    with contextlib.suppress(DataError):
        _remove(url)


def _remove(url: Url) -> None:
    with url.reached("remove") as (system, path):
        if system.exists(path):
            system.rm(path, recursive=system.isdir(path))


def _hidden(beside: Url, ending: str) -> Url:
    return beside.parent / f".balanceflow-{uuid.uuid4().hex[:12]}.{ending}"


def _move(source: Url, destination: Url) -> None:
    with destination.reached("write") as (system, path), source.reached("move") as (_, origin):
        if system.async_impl and system.isdir(origin) and (names := files_in(source)):
            # An object store's folder is only a prefix, which a recursive move fails to find.
            targets = [f"{path}/{name}" for name in names]
            for folder in sorted({target.rpartition("/")[0] for target in targets}):
                system.makedirs(folder, exist_ok=True)
            system.copy([f"{origin}/{name}" for name in names], targets)
            system.rm(origin, recursive=True)
        elif system.exists(origin):
            system.mv(origin, path, recursive=system.isdir(origin))


def _put_back(aside: Url, url: Url) -> None:
    _remove(url)
    _move(aside, url)


def _fill_up(url: Url, aside: Url) -> None:
    """In an object store a move is a copy and then a removal, and either may have got halfway."""
    for name in set(files_in(aside)) - set(files_in(url)):
        _move(aside / name, url / name)
    discard(aside)


def _in_full(url: Url) -> str:
    with url.reached("reach") as (system, path):
        return str(system.unstrip_protocol(path))


def _within(url: Url, outer: Url) -> bool:
    return f"{_in_full(url)}/".startswith(f"{_in_full(outer)}/")


def _refuse_overlap(url: Url, protected: Url, what: str) -> None:
    if _within(protected, url):
        harm = f"would overwrite {what}"
    elif _within(url, protected) or fnmatch.fnmatchcase(_in_full(url), _in_full(protected)):
        harm = f"would become part of {what}"
    else:
        return
    raise RecipeError(f"Writing {url} {harm} ({protected}).", "Export to another path.")


def _refuse_foreign(url: Url) -> None:
    names = {name.partition("/")[0] for name in files_in(url) if name}
    if PARTS_LIST in names:
        names -= {PARTS_LIST, *(url / PARTS_LIST).read_bytes().decode().splitlines()}
    if names:
        raise foreign_refusal(url, sorted(names))
