"""Reads Parquet and Feather, which store their own types."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import BinaryIO

import pyarrow as pa

from balanceflow import memory
from balanceflow.errors import DataError
from balanceflow.io.raw_table import Places, RawTable, require_unique


def read_columnar(
    data: bytes | BinaryIO, name: str, format: str, groups: Sequence[int] | None = None
) -> RawTable:
    """`groups` picks consecutive row groups of a Parquet file, which may then be a stream."""
    try:
        if isinstance(data, bytes) and format == "feather":
            table, skipped = _feather(data), 0
        else:
            table, skipped = _parquet(data, name, groups)
        table.validate(full=True)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise DataError(
            f"{name} is not a whole {format.title()} file: {str(error).strip()}",
            "Get or write the file again, or set `format` if it is something else.",
        ) from None
    require_unique(table.column_names, name, "Write the file again with distinct names.")
    # pandas stores the row numbers that filtering leaves behind; they are no feature.
    leftovers = [
        column.name
        for column in table.schema
        if re.fullmatch(r"__index_level_\d+__|__null_dask_index__", column.name)
        and pa.types.is_integer(column.type)
    ]
    return RawTable(table.drop_columns(leftovers), Places(name, skipped=skipped))


def _parquet(
    data: bytes | BinaryIO, name: str, groups: Sequence[int] | None
) -> tuple[pa.Table, int]:
    """The rows, and how many come before them."""
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(data) if isinstance(data, bytes) else data)
    every = [file.metadata.row_group(each) for each in range(file.num_row_groups)]
    wanted = every if groups is None else [every[each] for each in groups]
    rows = sum(each.num_rows for each in wanted)
    memory.require(
        max(sum(each.total_byte_size for each in wanted), 8 * rows * file.metadata.num_columns),
        f"Reading the {rows:,} rows of {name}",
        "Run with --dask, or use a larger machine."
        if len(wanted) > 1
        else "Split it into a folder of files and run with --dask, or use a larger machine.",
    )
    if groups is None:
        return file.read(use_threads=False), 0
    skipped = sum(each.num_rows for each in every[: groups[0]])
    return file.read_row_groups(groups, use_threads=False), skipped


def _feather(data: bytes) -> pa.Table:
    source = pa.BufferReader(data)
    options = pa.ipc.IpcReadOptions(use_threads=False)
    if data.startswith(b"FEA1"):
        raise pa.ArrowInvalid("it has the layout from before 2020, which Arrow has retired.")
    reader = pa.ipc.open_file if data.startswith(b"ARROW1") else pa.ipc.open_stream
    return reader(source, options=options).read_all()
