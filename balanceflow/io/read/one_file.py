"""Reads one file of any format into cells."""

from __future__ import annotations

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import BinaryIO
from urllib.parse import unquote

import pyarrow as pa

from balanceflow.errors import DataError
from balanceflow.io.formats import READ_FORMATS, read_format
from balanceflow.io.options import ReadOptions
from balanceflow.io.raw_table import RawTable, text, utf8
from balanceflow.io.read import archives
from balanceflow.io.read.arff import read_arff
from balanceflow.io.read.columnar import read_columnar
from balanceflow.io.read.delimited import read_delimited
from balanceflow.io.read.json_records import read_records
from balanceflow.io.read.workbooks import read_workbook
from balanceflow.io.urls import Url

_SIGNATURES = {
    b"PAR1\x15": "parquet",
    b"ARROW1\0": "feather",
    b"FEA1\0": "feather",
    b"\xd0\xcf\x11\xe0": "excel",
    b"PK\3\4": "excel",
}
_UNREADABLE = {
    rb"SQLite format 3\0": (
        "a SQLite database",
        "Add a `query`, such as `select * from payments`.",
    ),
    b"version https://git-lfs": ("a Git LFS pointer", "Fetch the file with `git lfs pull`."),
    b"%PDF-": ("a PDF document", "Load the table as CSV or a workbook."),
    b"7z\xbc\xaf": ("a 7-Zip archive", "Unpack it, and load the result."),
    rb"(?s).{257}ustar( {2})?\0": ("a tar archive", "Unpack it, and load the result."),
    b"Rar!\x1a": ("a RAR archive", "Unpack it, and load the result."),
}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError, OSError)
_TEXT = ("csv", "tsv", "text")
_APPLIES_TO = {
    "separator": _TEXT,
    "quote": _TEXT,
    "sheet": ("excel",),
    "header": (*_TEXT, "excel"),
    "names": (*_TEXT, "excel"),
}


def read_cells(
    source: Path | Url, name: str, options: ReadOptions, expected: Sequence[str] = ()
) -> RawTable:
    """`name` is the file's path for messages. `expected` column names help to find the header."""
    try:
        size = source.stat().st_size if isinstance(source, Path) else source.size
        archives.require_room(size, name)
        cells = _parse(*_unpacked(source, name, options), options, expected)
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.strerror:
            raise DataError(
                f"Could not read {name}: {error.strerror}.", "Check the file and its permissions."
            ) from None
        raise DataError(
            f"{name} is damaged, cut short or packed in an unusual way: {error}.",
            "Get or save the file again.",
        ) from None
    _add_partition_columns(cells, name, options.path or "")
    return cells


def read_row_groups(
    stream: BinaryIO, name: str, options: ReadOptions, groups: Sequence[int]
) -> RawTable:
    """Some consecutive row groups of a Parquet file."""
    _refuse_stray_keys(options, name, "parquet")
    cells = read_columnar(stream, name, "parquet", groups)
    _add_partition_columns(cells, name, options.path or "")
    return cells


def _unpacked(source: Path | Url, name: str, options: ReadOptions) -> tuple[bytes, str]:
    data = source.read_bytes()
    zipped = data.startswith((b"PK\3\4", b"PK\5\6"))
    if zipped and not archives.is_workbook(archive := zipfile.ZipFile(io.BytesIO(data))):
        member = archives.choose_member(archive, options.member, name)
        return archives.unzip(archive, member, len(data), name), f"{name}/{member}"
    if options.member:
        raise DataError(f"{name} is not a zip archive, so it has no `member`.", "Remove that key.")
    return archives.decompressed(data, name), name


def _parse(data: bytes, name: str, options: ReadOptions, expected: Sequence[str]) -> RawTable:
    if not data or data.isspace():
        raise DataError(f"{name} is empty.", "Export or download it again.")
    for signature, (what, fix) in _UNREADABLE.items():
        if re.match(signature, data):
            raise DataError(f"{name} is {what}.", fix)
    signed = next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)
    format = options.format or signed or read_format(name) or "text"
    if format == "excel" and not signed and not options.format:
        raise DataError(
            f"{name} is not a workbook, whatever its ending.",
            f"Save it again as one, or set `format` to one of {', '.join(READ_FORMATS)}.",
        )
    if format not in ("parquet", "feather", "excel"):
        data = utf8(data, options.encoding, name)
        relation = re.search(rb"(?im)^\s{0,9}@relation\b", data[:100_000])
        format = "arff" if relation and format == "text" and not options.format else format
    _refuse_stray_keys(options, name, format)
    if format in ("parquet", "feather"):
        return read_columnar(data, name, format)
    if format == "excel":
        return read_workbook(data, name, options, expected)
    if format in ("json", "jsonl"):
        return read_records(data.decode(), name)
    if format == "arff":
        return read_arff(data.decode(), name)
    return read_delimited(data, name, format, options, expected)


def _refuse_stray_keys(options: ReadOptions, name: str, format: str) -> None:
    for key, formats in _APPLIES_TO.items():
        if getattr(options, key) is not None and format not in formats:
            raise DataError(f"`{key}` does not apply to {name}, which is {format}.", "Remove it.")


def _add_partition_columns(cells: RawTable, name: str, path: str) -> None:
    """Spark, DuckDB and pandas move a column's values into folder names such as year=2024."""
    for part in PurePath(name).parts[:-1]:
        column, equals, value = map(unquote, part.partition("="))
        if equals and column not in cells.table.column_names and part not in PurePath(path).parts:
            cell = None if value in ("", "__HIVE_DEFAULT_PARTITION__") else value
            cells.table = cells.table.append_column(column, pa.repeat(text(cell), len(cells.table)))
            cells.untyped.add(column)
