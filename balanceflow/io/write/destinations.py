"""Refuses destinations that must not, or cannot, be written."""

from __future__ import annotations

import contextlib
import errno
import fnmatch
import glob
import os
from collections.abc import Iterator
from pathlib import Path, PurePath

from balanceflow.errors import DataError, RecipeError
from balanceflow.io.urls import Url
from balanceflow.names import listing

PARTS_LIST = ".balanceflow-parts"
"""Names the files that a run put in a folder, which are the only ones a later run may replace."""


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


def resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _in_full(url: Url) -> str:
    with url.reached("reach") as (system, path):
        return str(system.unstrip_protocol(path))


def within(path: Path | Url, outer: Path | Url) -> bool:
    """Whether `path` is `outer` or lies in it, by any link or spelling."""
    if isinstance(path, Url) and isinstance(outer, Url):
        return f"{_in_full(path)}/".startswith(f"{_in_full(outer)}/")
    if isinstance(path, Url) or isinstance(outer, Url):
        return False
    path, outer = resolved(path), resolved(outer)
    if path.is_relative_to(outer):
        return True
    return os.path.exists(outer) and any(
        os.path.exists(each) and each.samefile(outer) for each in (path, *path.parents)
    )


def _matches(path: Path | Url, pattern: Path | Url) -> bool:
    """Whether the glob would find `path` once it is there."""
    if isinstance(path, Url) and isinstance(pattern, Url):
        return fnmatch.fnmatchcase(_in_full(path), _in_full(pattern))
    if isinstance(path, Url) or isinstance(pattern, Url):
        return False
    if os.path.exists(pattern) or not glob.has_magic(str(pattern)):
        return False

    def match(parts: tuple[str, ...], wanted: tuple[str, ...]) -> bool:
        if not wanted or not parts:
            return not wanted
        if wanted[0] == "**":
            return match(parts, wanted[1:]) or match(parts[1:], wanted)
        alike = parts[0] == wanted[0] or PurePath(parts[0]).match(wanted[0])
        return alike and match(parts[1:], wanted[1:])

    return match(resolved(path).parts, resolved(pattern).parts)


def refuse_overlap(path: Path | Url, protected: Path | Url, what: str) -> None:
    if within(protected, path):
        harm = f"would overwrite {what}"
    elif within(path, protected) or _matches(path, protected):
        harm = f"would become part of {what}"
    else:
        return
    raise RecipeError(f"Writing {path} {harm} ({protected}).", "Export to another path.")


def written_twice(path: Path | Url, other: Path | Url) -> RecipeError:
    return RecipeError(
        f"Two outputs would be written to {path}."
        if path == other
        else f"Writing {path} would overwrite another output ({other}).",
        "Give each output a path of its own.",
    )


def refuse_unwritable(path: Path | Url, folder: bool) -> None:
    if isinstance(path, Url):
        _refuse_foreign_objects(path)
        return
    real = resolved(path)
    above = next(each for each in (*real.parents, real) if os.path.lexists(each))
    fix = "Export to another path."
    if not os.path.isdir(above):
        raise RecipeError(f"Cannot write {path}: {above} is not a folder.", fix)
    if any(len(os.fsencode(part)) > 255 for part in real.parts):
        raise RecipeError(f"Cannot write {path}: the name is too long.", fix)
    # A table is a file on one machine and a folder of parts on a cluster; each replaces the other.
    if real.is_dir() and not folder and not (real / PARTS_LIST).exists():
        raise RecipeError(f"Cannot write {path}: it is a folder.", fix)
    if os.path.lexists(real) and not (real.is_dir() or real.is_file()):
        raise RecipeError(f"Cannot write {path}: it is not a plain file.", fix)
    for each in (above, real):
        if os.path.exists(each) and not os.access(each, os.W_OK):
            raise RecipeError(
                f"Cannot write {path}: {each} is read-only.",
                "Change its permissions, or export to another path.",
            )
    if foreign := [each.name for each in foreign_files(real) if each.name[0] != "." or not folder]:
        raise _foreign_refusal(path, foreign)


def refuse_address(url: Url) -> None:
    if url.is_web or glob.has_magic(url.text) or "/" not in url.text.split("://")[1].rstrip("/"):
        raise RecipeError(
            f"Cannot write {url}.",
            "Name a file in storage that takes uploads, such as s3://bucket/train.parquet.",
        )


def _refuse_foreign_objects(url: Url) -> None:
    names = {name.partition("/")[0] for name in files_in(url) if name}
    if PARTS_LIST in names:
        names -= {PARTS_LIST, *(url / PARTS_LIST).read_bytes().decode().splitlines()}
    if names:
        raise _foreign_refusal(url, sorted(names))


def files_in(folder: Url) -> list[str]:
    """By their names relative to it."""
    with folder.reached("list") as (system, path):
        return [name[len(path) + 1 :] for name in system.find(path)]


def _foreign_refusal(folder: Path | Url, names: list[str]) -> RecipeError:
    return RecipeError(
        f"Replacing the folder {folder} would delete files that no run wrote: {listing(names, 5)}.",
        "Move them away, or export to a new folder.",
    )


def foreign_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    parts = folder / PARTS_LIST
    ours = {PARTS_LIST, *(parts.read_text("utf-8").splitlines() if parts.exists() else [])}
    return sorted(each for each in folder.iterdir() if each.name not in ours)
