"""Reads new rows the way that a recipe's table was read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from balanceflow.errors import DataError
from balanceflow.io.files import input_files
from balanceflow.io.formats import read_format
from balanceflow.io.options import Loaded, ReadOptions
from balanceflow.io.read.one_file import read_cells
from balanceflow.io.read.table import read
from balanceflow.names import listing, match_column
from balanceflow.recipe.plan import PlannedStep

_TEXT = ("csv", "tsv", "text")


def options_of(source: PlannedStep) -> ReadOptions:
    """How `load` reads; for any other source, the defaults."""
    if source.name != "load":
        return ReadOptions()
    asked = SimpleNamespace(read=lambda options: options)
    return ReadOptions(**vars(source.step.function(asked, **source.parameters)))


def read_new_rows(
    path: str,
    trained: ReadOptions,
    asked: Mapping[str, Any],
    typing: Mapping[str, Any],
    columns: Sequence[str],
    needed: Sequence[str],
    target: str,
) -> Loaded:
    """Those columns of `typing` that the file has, under their names in training.

    `columns` are all that the training table had, and the file must have the `needed` ones.
    `asked` holds the options that were given for this file alone.
    """
    folder = Path.cwd()
    first = input_files(path, folder)[0]
    name = path if first == folder / path else first.name
    refusals: list[tuple[int, DataError]] = []
    asked = {**asked, "keep_empty_rows": True}
    layouts = [replace(each, path=path, **asked) for each in _layouts(trained, first, target)]
    for options in (each for at, each in enumerate(layouts) if each not in layouts[:at]):
        try:
            own = read_cells(first, name, options, columns).table.column_names
        except DataError as refusal:
            refusals.append((len(needed), refusal))
            continue
        found = _matched(columns, own)
        if absent := [column for column in needed if column not in found]:
            refusals.append((len(absent), _lacking(name, absent, own)))
            continue
        if "encoding" not in asked:
            _refuse_two_readings(path, options, columns)
        # As plain text, a column that no step reads cannot be refused for a stray cell.
        like = {each: {"kind": "category"} for each in own}
        used = {found[column]: column for column in typing if column in found}
        like |= {spelt: typing[column] for spelt, column in used.items()}
        loaded = read(options, folder, None, like)
        if extra := [each for each in own if each not in found.values()]:
            loaded.notes.append(f"Left out, since training had no such column: {listing(extra)}.")
        return replace(loaded, frame=loaded.frame[list(used)].rename(columns=used))
    raise min(refusals, key=lambda refusal: refusal[0])[1]


def _refuse_two_readings(path: str, options: ReadOptions, columns: Sequence[str]) -> None:
    """The training file's encoding says nothing sure of this one, and would garble UTF-8."""
    as_utf8 = replace(options, encoding=ReadOptions().encoding)
    if as_utf8 == options:
        return
    for file in input_files(path, Path.cwd()):
        try:
            other = read_cells(file, file.name, as_utf8, columns).table
        except DataError:
            continue
        if not other.equals(read_cells(file, file.name, options, columns).table):
            raise DataError(
                f"{file.name} looks like UTF-8, and its text would differ in the recipe's "
                f"encoding, {options.encoding}.",
                "Say which it is: add --read encoding=utf-8, "
                f"or --read encoding={options.encoding}.",
            )


def _layouts(trained: ReadOptions, file: Path, target: str) -> Iterator[ReadOptions]:
    """The training file's options that suit this file, and then those for a plain table.

    The first under which the file shows the columns is used.
    """
    plain = ReadOptions(
        decimal=trained.decimal,
        date_order=trained.date_order,
        missing=trained.missing,
        totals=trained.totals,
    )
    ending = read_format(file.name)
    kind = trained.format or read_format(trained.path or "")
    same_ending = file.suffix.lower() == Path(trained.path or "").suffix.lower()
    alike = same_ending or ending in (kind, None) or {ending, kind or "text"} <= {*_TEXT}
    if trained.query or not trained.path or not alike:
        yield plain
        return
    same = replace(trained, types=None, format=trained.format if same_ending else None)
    if file.suffix.lower() != ".zip":
        same = replace(same, member=None)
    unplaced = replace(same, names=None, header=None)
    if same.names:
        # A header of the file's own outranks names by position.
        yield unplaced
        yield same
        yield replace(same, names=[x for x in same.names if match_column(target, [x]) is None])
    else:
        yield same
        yield unplaced
    yield replace(plain, encoding=trained.encoding)
    yield plain


def _matched(columns: Sequence[str], own: Sequence[str]) -> dict[str, str]:
    """What the file calls each of the columns that it has."""
    spare = sorted({*own} - {*columns})
    found = {name: name if name in own else match_column(name, spare) for name in columns}
    spellings = list(found.values())
    return {name: x for name, x in found.items() if x is not None and spellings.count(x) == 1}


def _lacking(file: str, absent: Sequence[str], own: Sequence[str]) -> DataError:
    noun = "column" if len(absent) == 1 else "columns"
    return DataError(
        f"{file} lacks the {noun} {listing(absent)}, which the recipe uses.",
        f"Add the {noun}, with empty cells where nothing is known. The file has {listing(own)}.",
    )
