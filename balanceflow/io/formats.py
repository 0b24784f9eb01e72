"""The formats' names, and the file endings that stand for them."""

from __future__ import annotations

import re
from pathlib import PurePath
from typing import Literal, get_args

from balanceflow.errors import ParameterError

ReadFormat = Literal["csv", "tsv", "text", "excel", "parquet", "feather", "json", "jsonl", "arff"]
WriteFormat = Literal[
    "csv", "csv.gz", "tsv", "tsv.gz", "parquet", "feather", "jsonl", "xlsx", "arff", "npz"
]
READ_FORMATS: tuple[str, ...] = get_args(ReadFormat)
WRITE_FORMATS: tuple[str, ...] = get_args(WriteFormat)

_SYNONYMS = {"pq": "parquet", "arrow": "feather", "ndjson": "jsonl", "tab": "tsv"}


def format_of(path: str, format: str | None = None) -> str:
    """The format to write `path` in: the one asked for, or the one that its ending stands for."""
    name = PurePath(path).name.lower()
    packed = ".gz" if name.endswith(".gz") else ""
    ending = PurePath(name.removesuffix(".gz")).suffix[1:]
    chosen = format or _SYNONYMS.get(ending, ending)
    chosen = chosen.removesuffix(packed) + packed
    if chosen in WRITE_FORMATS:
        return chosen
    endings = ", ".join(f".{each}" for each in WRITE_FORMATS)
    if format:
        raise ParameterError(
            f"{path!r} cannot be written as {chosen}.",
            f"The formats are {', '.join(WRITE_FORMATS)}.",
            key="format",
        )
    raise ParameterError(
        f"The ending of {path!r} names no format that can be written.",
        f"End the name in one of {endings}, or set `format`.",
    )


def read_format(path: str) -> str | None:
    """The format that a file's ending stands for, if any."""
    ending = PurePath(re.sub(r"\.(gz|bz2|xz|zst|zip)$", "", path.lower())).suffix[1:]
    ending = _SYNONYMS.get(ending, ending)
    if ending in ("xlsx", "xlsm", "xlsb", "xls", "ods"):
        return "excel"
    if ending in ("txt", "data", "dat"):
        return "text"
    return ending if ending in READ_FORMATS else None
