"""Unpacks gzip, bzip2, xz, Zstandard and zip, refusing what expands beyond reason."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from balanceflow import memory
from balanceflow.errors import DataError
from balanceflow.io.files import likely_tables
from balanceflow.names import listing

ALWAYS_ALLOWED = 100_000_000
MOST_EXPANSION = 200
WORKING_COPIES = 4
"""Reading holds about this many times a file's size."""
_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda packed: pa.CompressedInputStream(packed, "zstd"),
}


def require_room(size: int, name: str) -> None:
    memory.require(
        size * WORKING_COPIES,
        f"Reading {name}",
        "Split it into a folder of files and run with --dask, or use a larger machine.",
    )


def require_sane(size: int, packed: int, name: str) -> None:
    if size > max(ALWAYS_ALLOWED, MOST_EXPANSION * packed):
        raise DataError(
            f"{name} expands to over {memory.describe(ALWAYS_ALLOWED)} and over "
            f"{MOST_EXPANSION} times its size, which real tables do not.",
            "If you trust it, unpack it yourself and load the result.",
        )
    require_room(size, name)


def decompressed(data: bytes, name: str) -> bytes:
    opener = next((each for start, each in _OPENERS.items() if re.match(start, data)), None)
    if opener is None:
        return data
    packed, unpacked = io.BytesIO(data), io.BytesIO()
    with opener(packed) as stream:
        while piece := stream.read(1 << 24):
            require_sane(unpacked.tell() + len(piece), packed.tell(), name)
            unpacked.write(piece)
    return unpacked.getvalue()


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return bool({"[Content_Types].xml", "content.xml"} & set(archive.namelist()))


def choose_member(archive: zipfile.ZipFile, member: str | None, name: str) -> str:
    files = [each for each in archive.namelist() if not each.endswith("/")]
    tables = likely_tables(files)
    if member is None:
        found, problem = tables, f"holds {'several tables' if tables else 'no table'}"
    else:
        found = [member] if member in files else [f for f in files if f.endswith(f"/{member}")]
        problem = f"has {'more than one' if found else 'no'} member {member!r}"
    if len(found) != 1:
        raise DataError(
            f"{name} {problem}.",
            f"Set `member` to one of {listing(tables)}." if tables else "Load another file.",
        )
    return found[0]


def unzip(archive: zipfile.ZipFile, member: str, packed: int, name: str) -> bytes:
    if archive.getinfo(member).flag_bits & 1:
        raise DataError(f"{name} is locked with a password.", "Unpack it, and load the result.")
    size = archive.getinfo(member).file_size
    require_sane(size, packed, name)
    with archive.open(member) as stream:
        # Bounded, since the stated size may be false; the checksum then fails.
        return stream.read(size + 1)
