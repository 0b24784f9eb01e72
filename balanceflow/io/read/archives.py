"""Unpacks gzip and zip, refusing what expands beyond reason."""

from __future__ import annotations

import gzip
import io
import zipfile
from typing import IO

from balanceflow import memory
from balanceflow.errors import DataError
from balanceflow.io.files import likely_tables
from balanceflow.names import listing

ALWAYS_ALLOWED = 100_000_000
MOST_EXPANSION = 200
WORKING_COPIES = 4
"""Reading holds about this many times a file's size."""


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


def gunzip(data: bytes, name: str) -> bytes:
    packed, unpacked = io.BytesIO(data), io.BytesIO()
    with gzip.GzipFile(fileobj=packed) as stream:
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


def open_member(archive: zipfile.ZipFile, member: str, name: str) -> IO[bytes]:
    if archive.getinfo(member).flag_bits & 1:
        raise DataError(f"{name} is locked with a password.", "Unpack it, and load the result.")
    return archive.open(member)


def unzip(archive: zipfile.ZipFile, member: str, packed: int, name: str) -> bytes:
    size = archive.getinfo(member).file_size
    require_sane(size, packed, name)
    with open_member(archive, member, name) as stream:
        # Bounded, since the stated size may be false; the checksum then fails.
        return stream.read(size + 1)
