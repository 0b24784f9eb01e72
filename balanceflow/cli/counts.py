"""The table of class counts after each step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from balanceflow.cli import output
from balanceflow.cli.output import cell
from balanceflow.cli.tables import plain_table

if TYPE_CHECKING:
    from balanceflow.runner.execution import StepReport
    from balanceflow.runner.preview import Forecast

Texts = Sequence[Sequence[Text]]
"""Rows of cells; the first row and the first column are headings."""

_MARGIN = 2
_WIDEST_HEADING = 30


def show_counts(steps: Sequence[StepReport]) -> None:
    _show(_grid(steps, "seconds", [f"{step.seconds:.1f}" for step in steps]))


def show_forecasts(steps: Sequence[Forecast]) -> None:
    _show(_grid(steps, "counts", ["exact" if step.exact else "if none go" for step in steps]))
    if not steps[-1].exact:
        output.note(
            "Only a run can tell how many rows a cleaner, or a step after sampling, removes."
        )


def _show(grid: Texts) -> None:
    """A line for each step where the classes fit side by side, or else a line for each class."""
    width = output.console().width
    if sum(_widths(grid)) > width:
        grid = [[cell("class"), *(row[0] for row in grid[1:])], *list(zip(*grid, strict=True))[1:]]
    for number, (head, *rows) in enumerate(_parts_that_fit(grid, width)):
        if number:
            output.say()
        output.show(plain_table(head, rows, right=range(1, len(head)), widest=_WIDEST_HEADING))


def _grid(steps: Sequence[StepReport | Forecast], heading: str, remarks: list[str]) -> Texts:
    labels = list(dict.fromkeys(label for step in steps for label in step.classes))
    held = [x for x in ("validation", "test") if getattr(steps[-1], f"{x}_rows") is not None]
    totals = [f"{part} rows" for part in ("train", *held)] if held else ["rows"]
    grid = [[cell("step"), *(cell(x, "cyan") for x in labels), *map(cell, [*totals, heading])]]
    before: list[int | None] = [None] * (len(labels) + len(totals))
    for step, remark in zip(steps, remarks, strict=True):
        counts = [step.classes.get(label) for label in labels]
        counts += [sum(step.classes.values()) or None, *(getattr(step, f"{x}_rows") for x in held)]
        cells = [
            cell("" if now is None else f"{now:,}", "dim" if now == earlier else "")
            for now, earlier in zip(counts, before, strict=True)
        ]
        grid.append([cell(step.step), *cells, cell(remark, "dim")])
        before = counts
    return grid


def _widths(grid: Texts) -> list[int]:
    return [
        min(max(each.cell_len for each in column), _WIDEST_HEADING) + _MARGIN
        for column in zip(*grid, strict=True)
    ]


def _parts_that_fit(grid: Texts, width: int) -> Iterator[Texts]:
    widths = _widths(grid)
    start = 1
    while start < len(widths):
        stop = start + 1
        while stop < len(widths) and widths[0] + sum(widths[start : stop + 1]) <= width:
            stop += 1
        yield [[row[0], *row[start:stop]] for row in grid]
        start = stop
