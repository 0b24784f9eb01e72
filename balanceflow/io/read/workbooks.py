"""Reads a sheet of an Excel or OpenDocument workbook into cells."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from balanceflow import memory
from balanceflow.errors import DataError
from balanceflow.io.options import ReadOptions
from balanceflow.io.raw_table import Places, RawTable, trimmed
from balanceflow.io.read import archives
from balanceflow.io.read.header import HEAD_ROWS, Row, find_header
from balanceflow.io.read.layout import Grid, tidy
from balanceflow.names import listing, match_column
from balanceflow.threads import interruptible

MOST_EMPTY_CELLS = 20_000_000
_BYTES_A_CELL = 100
_FILLED_CELL = re.compile(rb'<(?:\w{1,9}:)?c [^<>]*?\br="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>')
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)((?:\s[^<>]*)?)/?>")

Sheet = list[list[Any]]


def read_workbook(
    data: bytes, name: str, options: ReadOptions, expected: Sequence[str]
) -> RawTable:
    if data.startswith(b"PK"):
        _refuse_oversized(zipfile.ZipFile(io.BytesIO(data)), len(data), name)
    title, rows = interruptible(lambda: _choose_sheet(data, name, options.sheet))
    place = Places(f"sheet {title!r} of {name}")
    spelt = (Row.of(number, [*map(_spelt, row)]) for number, row in enumerate(rows, 1))
    filled = (row for row in spelt if row.filled and row.number >= (options.header or 1))
    header = find_header(list(islice(filled, HEAD_ROWS)), place, options, expected)
    body = rows[header.number :]
    columns = list(zip(*body, strict=True)) or [()] * len(header.names)
    texts = [trimmed([*map(_spelt, column)]) for column in columns]
    pointed = [
        position
        for position, column in enumerate(columns)
        if any(type(cell) is float and cell % 1 for cell in column)
    ]
    grid = Grid(texts, np.arange(len(body)) + header.number + 1, pointed)
    return tidy(grid, header, place, options)


def _spelt(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    return str(cell)


def _choose_sheet(data: bytes, name: str, wanted: str | None) -> tuple[str, Sheet]:
    import python_calamine as calamine

    is_ods = (
        data.startswith(b"PK") and "content.xml" in zipfile.ZipFile(io.BytesIO(data)).namelist()
    )
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))

        def rows(title: str) -> Sheet:
            sheet = book.get_sheet_by_name(title, load_merged_cells=not is_ods)
            merged = [] if is_ods else sheet.merged_cell_ranges
            return _filled_down(sheet.to_python(skip_empty_area=False), merged)

        if wanted is not None:
            title = _named(wanted, book.sheet_names, name)
            return title, rows(title)
        sheets = {
            each.name: rows(each.name)
            for each in book.sheets_metadata
            if each.typ == calamine.SheetTypeEnum.WorkSheet
            and each.visible == calamine.SheetVisibleEnum.Visible
        }
    except calamine.CalamineError as error:
        raise DataError(
            f"{name} cannot be opened as a workbook: {error}.",
            "Open it in a spreadsheet program, and save it again with no password.",
        ) from None
    tables = [title for title in sheets if _rows_with(sheets[title], 2) >= 2]
    tables = tables or [title for title in sheets if _rows_with(sheets[title], 1)]
    if not tables:
        raise DataError(f"{name} is empty.", "Export it again, or name a hidden `sheet`.")
    if len(tables) > 1:
        raise DataError(
            f"{name} has several sheets with tables: {listing(map(repr, tables))}.",
            f"Choose one, as in `sheet: {tables[0]}`.",
        )
    return tables[0], sheets[tables[0]]


def _filled_down(sheet: Sheet, merged: Any) -> Sheet:
    """A cell that is merged over several rows belongs to each of them."""
    for (top, left), (bottom, right) in merged:
        for row in sheet[top + 1 : bottom + 1] if left == right else ():
            if left < len(row):
                row[left] = sheet[top][left]
    return sheet


def _named(wanted: str, titles: list[str], name: str) -> str:
    by_number = {str(number): title for number, title in enumerate(titles, 1)}
    if title := match_column(wanted, titles) or by_number.get(wanted):
        return title
    raise DataError(
        f"{name} has no sheet {wanted!r}.", f"Set `sheet` to one of {listing(map(repr, titles))}."
    )


def _rows_with(sheet: Sheet, cells: int) -> int:
    return len(list(islice((row for row in sheet if len(row) - row.count("") >= cells), 2)))


def _refuse_oversized(archive: zipfile.ZipFile, packed: int, name: str) -> None:
    """calamine lays a sheet out in full, and ends the process if that does not fit."""
    archives.require_sane(sum(each.file_size for each in archive.infolist()), packed, name)
    for member in archive.namelist():
        content = archives.unzip(archive, member, packed, name)
        if member == "content.xml":
            _refuse_oversized_ods(content, name)
        elif "worksheets/" in member:
            _refuse_oversized_sheet(content, name)


def _refuse_oversized_ods(content: bytes, name: str) -> None:
    """A few bytes can repeat a cell or a row any number of times."""
    stored, area, row, column, height, width = 0, 0, 0, 0, 0, 0
    for tag in _ODS_TAG.finditer(content):
        repeated = re.search(rb"(?:rows|columns)-repeated=.(\d{1,18})", tag[2])
        count = int(repeated[1]) if repeated else 1
        if tag[1] == b"table":
            area, row, height, width = area + height * width, 0, 0, 0
        elif tag[1] == b"table-row":
            row, column = row + count, 0
        else:
            column += count
            if b"value-type" in tag[2]:
                stored, height, width = stored + 1, row, max(width, column)
    _require_dense(area + height * width, stored, f"{area + height * width:,} cells", name)


def _refuse_oversized_sheet(content: bytes, name: str) -> None:
    stored, last_row, letters = 0, 0, set()
    for cell in _FILLED_CELL.finditer(content):
        stored += 1
        letters.add(cell[1])
        last_row = max(last_row, int(cell[2]))
    last_column = max(letters, key=lambda each: (len(each), each), default=b"")
    width = sum((letter - 64) * 26**power for power, letter in enumerate(last_column[::-1]))
    _require_dense(last_row * width, stored, f"{last_column.decode()}{last_row}", name)


def _require_dense(area: int, stored: int, extent: str, name: str) -> None:
    if area - stored > MOST_EMPTY_CELLS:
        raise DataError(
            f"{name} stretches to {extent}, but stores only {stored:,} cells.",
            "Delete the stray cells far from the table, or save the table as CSV.",
        )
    memory.require(area * _BYTES_A_CELL, f"Reading {name}", "Save the table as CSV.")
