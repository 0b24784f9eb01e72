"""Finds the files that a path stands for, without reading them."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

from balanceflow.errors import DataError
from balanceflow.io.formats import read_format
from balanceflow.io.secrets import hide_passwords
from balanceflow.io.urls import Url, as_local
from balanceflow.names import closest, listing

_NOTE = re.compile(
    r"\b(readme|licen[cs]e)\b|^index$|[.-]names(\.txt)?$"
    r"|\.(md|pdf|docx?|html?|png|jpe?g|svg|ya?ml|lock|log|py|ipynb|r|sql|sh|md5|sha\d+)$",
    re.IGNORECASE,
)


def named_inputs(path: str, folder: Path) -> list[tuple[str, Path | Url]]:
    """The files at a path or a URL, each with its name for messages."""
    path = as_local(path)
    if "://" in path:
        return [(str(url), url) for url in _listed(Url(path))]
    # Notes may be stored, so names stay as relative as the recipe's path is.
    files = input_files(path, folder)
    if os.path.isabs(path) or files[0].drive != folder.drive:
        return [(str(file), file) for file in files]
    return [(os.path.relpath(file, folder), file) for file in files]


def input_files(path: str, folder: Path) -> list[Path]:
    """The file, the tables in the folder, or the glob's matches, in the order they are read."""
    path = os.path.expanduser(as_local(path))
    whole = folder / path
    if os.path.isfile(whole):
        return [whole]
    if os.path.isdir(whole):
        names = (file.relative_to(whole).as_posix() for file in _files_under(whole))
        return [whole / name for name in tables_among([*names], f"The folder {path}")]
    if "://" in path:
        raise DataError(
            f"{hide_passwords(path)} is an address, not a path.",
            "Download the file first, or give a database's address as `database`.",
        )
    if os.path.exists(whole):
        raise DataError(f"{path} is not a plain file.", "Save the table in a file, and load that.")
    found = glob.glob(path, root_dir=folder, recursive=True)
    if files := [name for name in found if (folder / name).is_file() and not _aside(name)]:
        return [folder / name for name in in_order(files)]
    beside = os.listdir(whole.parent) if _can_list(whole.parent) else []
    guess = closest(whole.name, beside)
    hint = f"Did you mean {str(PurePath(path).with_name(guess))!r}? " if guess else ""
    raise DataError(
        f"No file matches {path}." if glob.has_magic(path) else f"There is no file {path}.",
        f"{hint}A relative path starts from {folder.absolute()}.",
    )


def _files_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Unlike a glob, this follows links and does not pass over a folder that it cannot open."""
    if not _can_list(folder):
        raise DataError(f"The folder {folder} cannot be opened.", "Check its permissions.")
    above = (*above, folder.resolve())
    for each in folder.iterdir():
        if not each.is_dir() or _aside(each.name):
            yield each
        elif each.resolve() not in above:
            yield from _files_under(each, above)


def _listed(url: Url) -> list[Url]:
    if url.is_web:
        return [url]
    with url.reached("read") as (system, path):
        folder, above = url, path
        while glob.has_magic(above):
            folder, above = folder.parent, above.rpartition("/")[0]
        found = system.find(path, detail=True) if above == path else system.glob(path, detail=True)
    if path in found:
        return [Url(url.text, found[path]["size"] or 0)]
    sizes = {
        name[len(above) :].lstrip("/"): about["size"] or 0
        for name, about in found.items()
        if about["type"] == "file"
    }
    if sizes and above == path:
        names = tables_among([*sizes], f"The folder {url}")
    else:
        names = in_order(name for name in sizes if not _aside(name))
    if not names:
        raise DataError(f"There is no file at {url}.", "Check the address, and your access to it.")
    return [Url((folder / name).text, sizes[name]) for name in names]


def in_order(names: Iterable[str]) -> list[str]:
    """Sorted with part-2 before part-10, the same way on every system."""

    def key(name: str) -> tuple[list[int | str], str]:
        pieces = re.split(r"([0-9]+)", name.replace("\\", "/"))
        return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name

    return sorted(names, key=key)


def likely_tables(names: Iterable[str]) -> list[str]:
    """Of a folder's or archive's relative names, those that are not notes or system files."""
    return [
        name
        for name in in_order(names)
        if not any(map(_aside, PurePath(name).parts))
        and (read_format(name) not in (None, "text") or not _NOTE.search(PurePath(name).name))
    ]


def tables_among(names: list[str], what: str) -> list[str]:
    if any(name.startswith(("_delta_log", ".hoodie")) for name in names):
        raise DataError(
            f"{what} is a Delta or Hudi table, whose files may hold rows that were deleted.",
            "Export its current rows to Parquet, and load those.",
        )
    tables = likely_tables(names)
    if not tables:
        raise DataError(f"{what} holds no table.", "Name a file, or a folder of like files.")
    alike: dict[str | None, str] = {"csv": "text", "tsv": "text"}
    one_each = {alike.get(kind := read_format(name), kind): name for name in reversed(tables)}
    if len(one_each) > 1:
        raise DataError(
            f"{what} holds files of several formats: {listing(sorted(one_each.values()))}.",
            "Choose like files with a glob, such as `data/*.csv`.",
        )
    return tables


def _aside(path: str) -> bool:
    """Hidden files, Spark's _SUCCESS and _temporary, macOS's __MACOSX and Excel's locks."""
    name = os.path.basename(path)
    is_marker = name.startswith("_") and "=" not in name and not read_format(name)
    return is_marker or name.startswith((".", "~$"))


def _can_list(folder: Path) -> bool:
    return os.path.isdir(folder) and os.access(folder, os.R_OK)
