"""Reads the table that a recipe names: its files' cells, surveyed, typed and joined."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from balanceflow import progress
from balanceflow.errors import DataError
from balanceflow.io.files import input_files, named_inputs
from balanceflow.io.options import Like, Loaded, ReadOptions

if TYPE_CHECKING:
    from balanceflow.io.raw_table import RawTable

__all__ = ["expected_names", "input_files", "read", "row_namer"]


def read(
    options: ReadOptions, folder: Path, target: str | None, like: Like | None = None
) -> Loaded:
    """With `like`, an earlier `Loaded.typing`, columns get the types that they had there."""
    try:
        files, inputs = raw_tables(options, folder, expected_names(options, target, like))
        return typed(files, inputs, options, target, like)
    except MemoryError:
        raise DataError(
            f"{options.path or 'The result of the query'} does not fit in memory.",
            "Split it into a folder of files and run with --dask, or use a larger machine.",
        ) from None


def expected_names(options: ReadOptions, target: str | None, like: Like | None = None) -> list[str]:
    """Names that show which row is the header."""
    return [*([target] if target else []), *(options.types or ()), *(like or ())]


def row_namer(
    places: Sequence[Callable[[int], str]], lengths: Sequence[int]
) -> Callable[[int], str]:
    """From a position in the joined table to its place in one of the files."""
    starts = list(accumulate(lengths, initial=0))[:-1]

    def name_row(row: int) -> str:
        file = bisect.bisect_right(starts, row) - 1
        return places[file](row - starts[file])

    return name_row


def raw_tables(
    options: ReadOptions, folder: Path, expected: list[str]
) -> tuple[list[RawTable], list[Path]]:
    if options.query:
        from balanceflow.io.read.sql import read_query

        cells, inputs = read_query(options, folder)
        return [cells], inputs
    from balanceflow.io.read.one_file import read_cells

    named, files = named_inputs(options.path or "", folder), []
    with progress.task("Reading", len(named)) as advance:
        for name, file in named:
            files.append(read_cells(file, name, options, expected))
            advance(1)
    return files, [file for _, file in named if isinstance(file, Path)]


def typed(
    files: list[RawTable],
    inputs: list[Path],
    options: ReadOptions,
    target: str | None,
    like: Like | None,
) -> Loaded:
    import pandas as pd
    import pyarrow as pa

    from balanceflow.io.infer.column_types import decide
    from balanceflow.io.infer.convert import convert
    from balanceflow.io.infer.evidence import merge, survey

    surveys = (survey(each, options, target, like) for each in files)
    typing = decide(merge(surveys), options, target, like)
    name_row = row_namer([each.place for each in files], [len(each.table) for each in files])
    # Popped, so that a file's text is freed once it is typed.
    frames = [convert(files.pop(0), typing, options) for _ in range(len(files))]
    frame = frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)
    pa.default_memory_pool().release_unused()
    return typing.loaded(frame, inputs, name_row)
