"""One file's cells, before the columns that hold text are given their types."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from balanceflow.errors import DataError

TEXT = pa.large_string()
PADDING = " \t\r\n\0\v\f\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"
WIDE = "[！-～−–\u00a0\u202f\u2009’]"
NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−–\u00a0\u202f\u2009’", "--   '"
)
_BLOCK_CELLS = 100_000
_Key = TypeVar("_Key")


class Places:
    """Where a file's rows are, in the terms of whoever opens it."""

    def __init__(
        self, source: str, unit: str = "row", numbers: np.ndarray | None = None, skipped: int = 0
    ) -> None:
        """Without their `numbers`, the rows follow the `skipped` ones."""
        self.source, self.unit = source, unit
        numbers = np.array([skipped + 1]) if numbers is None else numbers
        # Only the rows that do not follow on from the last are kept, since workers send these.
        jumps = np.flatnonzero(np.diff(numbers, prepend=-1) != 1)
        self._jumps, self._numbers = jumps.tolist(), numbers[jumps].tolist()

    def __call__(self, row: int) -> str:
        jump = bisect_right(self._jumps, row) - 1
        return self.at(self._numbers[jump] + row - self._jumps[jump])

    def at(self, number: int) -> str:
        return f"{self.unit} {number} of {self.source}"


@dataclass
class RawTable:
    table: pa.Table
    place: Places
    untyped: set[str] = field(default_factory=set)
    """Columns of trimmed text, null where empty, whose type is still to be found."""
    pointed: set[str] = field(default_factory=set)
    """Those that were stored as numbers, so that a point in them is a decimal point."""
    textual: set[str] = field(default_factory=set)
    """Those that were stored as text, by a format that could have stored numbers."""
    shares: set[str] = field(default_factory=set)
    """Those that a workbook shows as percentages."""
    semicolons: bool = False
    """Semicolons are what spreadsheets write where 1.234 is over a thousand."""
    notes: list[str] = field(default_factory=list)
    questions: list[DataError] = field(default_factory=list)
    """About the layout. They are asked together with those about the columns."""


def text(value: str | None) -> pa.Scalar:
    return pa.scalar(value, TEXT)


def mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def matches(values: pa.Array, pattern: str) -> np.ndarray:
    return contains(values, f"^(?:{pattern})$")


def contains(values: pa.Array, pattern: str) -> np.ndarray:
    # Arrow compiles the pattern on every call, which wide tables and many files would feel.
    if values.null_count == len(values):
        return np.zeros(len(values), bool)
    return mask(pc.match_substring_regex(values, pattern))


def blanked(values: pa.Array, where: np.ndarray) -> pa.Array:
    return pc.if_else(where, pa.scalar(None, values.type), values) if where.any() else values


def joined(*parts: pa.Array | str) -> pa.Array:
    pieces = (text(part) if isinstance(part, str) else part for part in parts)
    return pc.binary_join_element_wise(*pieces, text(""))


def contiguous(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def trimmed(column: pa.Array | pa.ChunkedArray | Sequence[str | None]) -> pa.Array:
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        column = pa.array(column, TEXT)
    values = contiguous(pc.utf8_trim(column.cast(TEXT), PADDING))
    return blanked(values, mask(pc.equal(pc.binary_length(values), 0)))


def narrowed(values: pa.Array) -> pa.Array:
    """With full-width and typographic digits, signs and spaces as their ASCII twins."""
    wide = contains(values, WIDE)
    twins = [cell.translate(NARROW) for cell in values.filter(wide).to_pylist()]
    return pc.replace_with_mask(values, pa.array(wide), pa.array(twins, TEXT)) if twins else values


def blocks(columns: Mapping[_Key, pa.Array]) -> Iterator[tuple[list[_Key], pa.Array]]:
    """Short columns end to end, since a call to Arrow costs as much as a thousand cells."""
    keys, height = iter(list(columns)), len(next(iter(columns.values()), ()))
    while block := list(islice(keys, 1 + _BLOCK_CELLS // (height + 1))):
        parts = [contiguous(columns[key]) for key in block]
        yield block, pa.concat_arrays(parts) if len(parts) > 1 else parts[0]


def in_blocks(
    change: Callable[[pa.Array], pa.Array], columns: dict[_Key, pa.Array]
) -> dict[_Key, pa.Array]:
    """Changes `columns` in place, so that each is freed as the next are read."""
    for block, cells in blocks(columns):
        cells, height = change(cells), len(cells) // len(block)
        columns |= {key: cells.slice(at * height, height) for at, key in enumerate(block)}
    return columns


def shown(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else cell[:37] + "...")


def require_unique(names: Iterable[str], where: str, fix: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise DataError(f"Two columns are named {shown(name)} in {where}.", fix)
        seen.add(name)


def utf8(data: bytes, encoding: str, name: str) -> bytes:
    """`data` as UTF-8 with no byte-order mark."""
    fix = (
        "Set `encoding` to the one it was saved in, such as gb18030 (Chinese), cp1252 (Western) "
        "or utf-16, or save it again as UTF-8."
    )
    try:
        # Arrow checks UTF-8 where it lies, and decoding would copy it.
        if encoding != "utf-8" or not _is_utf8(data):
            data = data.decode(encoding).encode()
    except UnicodeError as error:
        before = data[: getattr(error, "start", 0)]
        line = max(before.count(b"\n"), before.count(b"\r")) + 1
        raise DataError(f"Line {line} of {name} is not {encoding} text.", fix) from None
    if b"\0" in data[:4]:
        raise DataError(f"{name} is not {encoding} text.", fix)
    return data.removeprefix(b"\xef\xbb\xbf")


def as_one_cell(data: bytes | memoryview) -> pa.Array:
    """With no copy made."""
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    return pa.Array.from_buffers(TEXT, 1, [None, offsets, pa.py_buffer(data)])


def _is_utf8(data: bytes) -> bool:
    try:
        as_one_cell(data).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
