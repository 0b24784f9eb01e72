"""Holds outputs aside until a run has succeeded, and keeps them off its inputs."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shutil
import signal
import socket
import threading
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from balanceflow.errors import DataError
from balanceflow.io.urls import Url
from balanceflow.io.write import uploads
from balanceflow.io.write.destinations import (
    PARTS_LIST,
    foreign_files,
    refuse_overlap,
    refuse_unwritable,
    resolved,
    within,
    written_twice,
)

_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_LEFTOVER = re.compile(rf"\.balanceflow-{_HOST}-(\d{{1,9}})-[0-9a-f]{{12}}\.tmp")


@contextlib.contextmanager
def writing(path: Path | Url | str) -> Iterator[None]:
    """Report the system's refusal to write `path` as a `DataError`."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        reason = os.strerror(error.errno) if error.errno else str(error)
        fix = "Free some space" if full else "Check the folder and its permissions"
        raise DataError(
            f"Could not write {path}: {reason}.",
            f"{fix}, or export elsewhere. Earlier outputs are unchanged.",
        ) from error


class Staging:
    """Gives out temporary paths, and moves them all into place on `commit` or removes them all."""

    def __init__(self) -> None:
        self.outputs: dict[Path, Path] = {}
        """From each destination, as it was given, to its staged path."""
        self.uploads = uploads.Uploads()
        """The outputs that go to a URL."""
        self._protected: list[tuple[Path, str]] = []
        self._claimed: dict[Path, bool] = {}
        self._made: list[Path] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with _uninterrupted():
            for staged in self.outputs.values():
                _remove(staged)
            for folder in reversed(self._made):
                with contextlib.suppress(OSError):
                    folder.rmdir()
        self.uploads.clear()

    @property
    def destinations(self) -> list[Path | Url]:
        return [*self.outputs, *self.uploads.staged]

    def protect(self, path: Path | Url | str, what: str) -> None:
        """Keep outputs off a file, out of a folder, or from matching a glob."""
        if isinstance(path, Url):
            self.uploads.protect(path, what)
            return
        self._protected.append((Path(path), what))
        for output in self._claimed:
            refuse_overlap(output, Path(path), what)

    def claim(self, path: Path | Url | str, *, folder: bool = False) -> None:
        """Refuse, before any work is done, a destination that must not or cannot be written."""
        if isinstance(path, Url):
            self.uploads.claim(path)
            return
        path = Path(path)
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

    def commit(self) -> None:
        for path, staged in self.outputs.items():
            refuse_unwritable(path, self._claimed[path])
            with writing(path):
                if staged.is_dir():
                    _complete_folder(staged, path)
                else:
                    _flush(staged)
        self.uploads.upload()
        with _uninterrupted():
            with contextlib.ExitStack() as undo:
                earlier_uploads = self.uploads.publish(undo)
                earlier = []
                for path, staged in self.outputs.items():
                    with writing(path):
                        earlier.append(_publish(staged, resolved(path), undo))
                undo.pop_all()
            self._made.clear()
            for each in earlier:
                _remove(each)
            for url in earlier_uploads:
                uploads.discard(url)

    def _stage(self, path: Path, folder: bool) -> Path:
        if path in self.outputs:
            raise written_twice(path, path)
        self._claimed.pop(path, None)
        self.claim(path, folder=folder)
        real = resolved(path)
        with writing(path):
            self._made += [parent for parent in reversed(real.parents) if not parent.exists()]
            real.parent.mkdir(parents=True, exist_ok=True)
            _sweep(real.parent)
        self.outputs[path] = _temporary(real)
        return self.outputs[path]


def _temporary(beside: Path, ending: str = "tmp") -> Path:
    return beside.with_name(f".balanceflow-{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:12]}.{ending}")


def _sweep(folder: Path) -> None:
    """Remove what killed runs on this machine left behind."""
    import psutil

    for each in folder.glob(".balanceflow-*.tmp"):
        if (match := _LEFTOVER.fullmatch(each.name)) and not psutil.pid_exists(int(match[1])):
            _remove(each)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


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


def _publish(staged: Path, real: Path, undo: contextlib.ExitStack) -> Path:
    """Move one output into place. Gives the path at which `undo` keeps the earlier one."""
    # What makes way for a folder is the only copy, so it gets a name that no run sweeps away.
    makes_way = real.is_dir() or staged.is_dir()
    earlier = _temporary(real, "old" if makes_way else "tmp")
    if not real.exists():
        staged.replace(real)
        undo.callback(_remove, real)
    elif makes_way:
        real.rename(earlier)
        undo.callback(earlier.rename, real)
        staged.rename(real)
        undo.callback(real.rename, staged)
    else:
        undo.callback(_remove, earlier)
        try:
            earlier.hardlink_to(real)
        except OSError:
            shutil.copy2(real, earlier)
        staged.replace(real)
        undo.callback(earlier.replace, real)
    return earlier


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C and a polite kill back until the block is over."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    heard: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, frame: heard.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(number) is not None
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if heard:
            signal.raise_signal(heard[0])
