"""Takes from a grid of text what is laid out around the data: blanks, units, totals."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from balanceflow.errors import DataError
from balanceflow.io.infer.numerals import Trait, numerals
from balanceflow.io.options import ReadOptions
from balanceflow.io.raw_table import (
    Places,
    RawTable,
    contains,
    mask,
    matches,
    shown,
)
from balanceflow.io.read.header import FIGURE, WORD, Header, names_any, natures, of_figures
from balanceflow.names import fold_name, listing

_TOTAL = (
    r"(?i:((grand|sub)[ -]?|zwischen)?(totals?|totale|totaal|sum|summe|suma|gesamt|итого|всего"
    r"|[合总總小][ 　]*[计計]|总和|합계)[ :：.*]*)"
)
# These are also ordinary words, so they count only in a row with empty cells.
_SUMMARY = re.compile(r"(average|avg|mean|median|count|min|max|std|平均值?|(grand )?total\b.*)\W*")
# Such as "Source: ..." or "制表人：...".
_REMARK = r"^[^:：]{1,20}(?:: |：)"
_MOST_CLOSING_ROWS = 10
_JUDGED_COLUMNS = 200
"""The first columns of a wide table are enough to show its layout."""


@dataclass
class Grid:
    """The trimmed cells below the header, by column."""

    columns: list[pa.Array]
    numbers: np.ndarray
    """Of each row's line."""
    lone: list[int] = field(default_factory=list)
    """The lines that held one cell of prose and no separator."""

    def keep(self, rows: np.ndarray) -> None:
        if not rows.all():
            self.columns = [column.filter(rows) for column in self.columns]
            self.numbers = self.numbers[rows]

    def rows(self, start: int, count: int) -> list[tuple[str | None, ...]]:
        cells = (
            column.slice(start, count).to_pylist() for column in self.columns[:_JUDGED_COLUMNS]
        )
        return list(zip(*cells, strict=True))


def tidy(
    grid: Grid, header: Header, place: Places, options: ReadOptions, expected: Sequence[str]
) -> tuple[RawTable, dict[int, str]]:
    """The table, and the names of its columns by their positions in the grid."""
    notes, questions = list(header.notes), []
    named = _names(grid, header, place, bool(options.names))
    grid.columns = [grid.columns[position] for position in named]
    if len(named) > 1:
        if all(column.null_count for column in grid.columns):
            filled = np.logical_or.reduce([mask(column.is_valid()) for column in grid.columns])
            grid.keep(np.cumsum(filled[::-1])[::-1] > 0 if options.keep_empty_rows else filled)
        notes += _drop_repeated_headers(grid, list(named.values()), place)
        notes += _drop_units(grid, place) if header.number else []
        finders = {"totals or a footnote": _closing, "a title": _titles, "totals": _subtotals}
        for what, find in finders.items() if options.totals != "keep" else ():
            if (rows := find(grid)).any():
                first = int(rows.argmax())
                cells = listing((shown(cell) for cell in grid.rows(first, 1)[0] if cell), 4)
                where = f"{place.at(grid.numbers[first])} ({cells})"
                where += f" and {rows.sum() - 1:,} more" * int(rows.sum() > 1)
                notes.append(f"Left out {what}: {where}.")
                fix = "Add `totals: drop` to leave that out, or `totals: keep` if it is data."
                questions.append(DataError(f"The table seems to have {what} in {where}.", fix))
                grid.keep(~rows)
    notes += _number_repeats(named, place.at(header.number), expected)
    table = pa.table(grid.columns, names=list(named.values()))
    read = RawTable(table, Places(place.source, place.unit, grid.numbers), {*named.values()})
    read.notes, read.questions = notes, [] if options.totals else questions
    return read, named


def _number_repeats(named: dict[int, str], where: str, expected: Sequence[str]) -> list[str]:
    """Gives the second column of one name the ending _2."""
    taken, seen, renamed = set(named.values()), Counter[str](), []
    for position, name in named.items():
        seen[name] += 1
        if seen[name] > 1 and names_any([name], expected):
            raise DataError(
                f"Two columns are named {shown(name)} in {where}, and the recipe uses that name.",
                "Rename one, or replace all the names with `header` and `names`.",
            )
        if seen[name] > 1:
            named[position] = next(
                x for n in count(seen[name]) if (x := f"{name}_{n}") not in taken
            )
            taken.add(named[position])
            renamed.append(named[position])
    return [f"Numbered the names that {where} repeats: {listing(renamed)}."] if renamed else []


def _names(grid: Grid, header: Header, place: Places, given: bool) -> dict[int, str]:
    """By position, for the columns that have a name or a cell."""
    used = [column.null_count < len(column) for column in grid.columns]
    names = header.names
    if given and len(names) == sum(used):
        return dict(zip(np.flatnonzero(used).tolist(), names, strict=True))
    if given and len(used) > 0 and (len(names) > len(used) or any(used[len(names) :])):
        raise DataError(
            f"`names` lists {len(names)} columns, but {place.source} has {len(used)}.",
            "Give one name for each column.",
        )
    names = names + [""] * (len(used) - len(names))
    kept = [position for position in range(len(used)) if names[position] or used[position]]
    return {at: names[at] or f"column_{number}" for number, at in enumerate(kept, 1)}


def _drop_repeated_headers(grid: Grid, names: list[str], place: Places) -> list[str]:
    """Files that were joined end to end each bring their header."""
    repeats = np.full(len(grid.numbers), not all(name.isdigit() for name in names))
    for column, name in zip(grid.columns, names, strict=True):
        repeats &= mask(pc.equal(column, name))
        if not repeats.any():
            return []
    first = place.at(grid.numbers[repeats.argmax()])
    grid.keep(~repeats)
    return [f"Skipped repeats of the header, the first in {first}."]


def _drop_units(grid: Grid, place: Places) -> list[str]:
    rows = grid.rows(0, 30)
    if len(rows) < 3:
        return []
    nature = natures(rows, len(rows[0]))
    figures = of_figures(nature[1:])
    elsewhere = [cell or "-" for cell, skip in zip(rows[0], figures, strict=True) if not skip]
    # A - may be a level, as beside +.
    levels = (
        rows[0][at] in {row[at] for row in rows[1:]} - {None} for at in np.flatnonzero(~figures)
    )
    dashes = np.array([(cell or "").startswith("-") for cell in rows[0]])
    if (
        (nature[0] == FIGURE).any()
        or not ((nature[0] == WORD) | dashes)[figures].any()
        or not all(cell[0] in "-–([（" for cell in elsewhere)
        or any(levels)
    ):
        return []
    note = f"Skipped {place.at(grid.numbers[0])}, which holds units or dashes."
    grid.keep(np.arange(len(grid.numbers)) > 0)
    return [note]


def _closing(grid: Grid) -> np.ndarray:
    """The totals and footnotes at the end."""
    end = height = len(grid.numbers)
    start = max(0, height - 40)
    rows = grid.rows(start, 40)
    nature = natures(rows, min(len(grid.columns), _JUDGED_COLUMNS))
    while end > max(0, height - _MOST_CLOSING_ROWS):
        last = end - 1 - start
        if grid.numbers[end - 1] not in grid.lone and not (
            end > 2 and _closes(grid, end - 1, rows[last], nature[last], of_figures(nature[:last]))
        ):
            break
        end -= 1
    return np.arange(height) >= end


def _titles(grid: Grid) -> np.ndarray:
    """Lines of one cell, and rows that are empty but for a word where others have figures."""
    first, *others = grid.columns
    alone = np.zeros(len(first), bool)
    if len(others) > 1 and all(column.null_count for column in others):
        found = numerals(first)
        figures = found.has(Trait.NUMBER | Trait.DATE_SHAPED)
        alone = ~np.logical_or.reduce([mask(column.is_valid()) for column in others])
        words = found.has(Trait.WORD) & ~figures
        # Among words, a title stands out by the empty line above it.
        apart = np.diff(grid.numbers, prepend=grid.numbers[:1]) > 1
        alone &= words & (apart | (not words[~alone].any()))
    return alone | np.isin(grid.numbers, grid.lone)


def _closes(
    grid: Grid, row: int, cells: tuple[str | None, ...], nature: np.ndarray, figures: np.ndarray
) -> bool:
    filled = [column for column, cell in enumerate(cells) if cell]
    if not filled:
        return False
    first = filled[0]
    label = cells[first] or ""
    if nature[first] != WORD:
        return not (nature == WORD).any() and _sums_up(grid, row, np.flatnonzero(nature == FIGURE))
    if len(filled) == 1:
        apart = grid.numbers[row] > grid.numbers[row - 1] + 1 and row + 1 > grid.numbers[row] / 2
        if first == 0 and (figures[0] or (apart and len(cells) > 2)):
            return True
    if pc.index(grid.columns[first][:row], label).as_py() >= 0:
        return False
    remark = len(filled) < len(cells) and not (nature == FIGURE).any() and re.match(_REMARK, label)
    if remark and not contains(grid.columns[first][: max(1, min(row - 3, 100))], _REMARK).any():
        return True
    if re.fullmatch(_TOTAL, fold_name(label).strip("*()[]=- ")):
        return True
    partial = len(filled) < len(cells) and (nature == WORD).sum() == 1
    if (partial or figures[first]) and _SUMMARY.fullmatch(fold_name(label)):
        return True
    return bool(partial) and _sums_up(grid, row, np.flatnonzero(nature == FIGURE))


def _sums_up(grid: Grid, row: int, columns: np.ndarray) -> bool:
    """Whether every number in the row is the sum of those above it, and not by chance."""
    telling = 0
    for column in columns:
        values = _amounts(grid.columns[column][: row + 1])
        above = values[:-1]
        with np.errstate(over="ignore"):
            if not np.isclose(above.sum(), values[-1], rtol=1e-5, atol=0):
                return False
        telling += bool(np.count_nonzero(above) > 3 and values[-1] and values[-1] not in above)
    return telling >= 2 or (telling == 1 and len(columns) < len(grid.columns))


def _subtotals(grid: Grid) -> np.ndarray:
    """Rows that are called totals, and do sum the rows above or below them."""
    labels = matches(pa.chunked_array(grid.columns[:3]), rf"{_TOTAL}|.+ (?:Total|汇总|Ergebnis)")
    called: np.ndarray = np.logical_or.reduce(np.split(labels, len(grid.columns[:3])))
    return called & (called.any() and any(_sum_their_runs(x, called) for x in grid.columns))


def _sum_their_runs(column: pa.Array, called: np.ndarray) -> bool:
    if not _amounts(column.filter(called)[:20]).any():
        return False
    values = _amounts(column)
    run = np.cumsum(called)[~called]
    sums, terms = (
        np.bincount(run, each[~called], called.sum() + 1) for each in (values, values != 0)
    )
    # A total of one term, or a 2 below two ones, may be chance.
    telling = terms.max() > 1 and np.abs(values[called]).max() > 2
    return bool(telling) and any(
        (np.isclose(values[called], runs, 1e-5, 0) | np.isclose(values[called], sums.sum())).all()
        for runs in (sums[:-1], sums[1:])
    )


def _amounts(column: pa.Array) -> np.ndarray:
    """0 for whatever is no finite number."""
    found = numerals(column)
    plain = found.plain(bool(found.has(Trait.COMMA).any()))
    values = plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.asarray(np.nan_to_num(values, posinf=0, neginf=0))
