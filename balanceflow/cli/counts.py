"""The table of class counts after each step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from balanceflow.cli import output
from balanceflow.cli.output import cell
from balanceflow.cli.tables import TextRows, columns_that_fit, plain_table

if TYPE_CHECKING:
    from balanceflow.runner.execution import StepReport
    from balanceflow.runner.preview import Forecast

_WIDEST_HEADING = 30


def show_counts(steps: Sequence[StepReport]) -> None:
    _show(_grid(steps, "seconds", [f"{step.seconds:.1f}" for step in steps]))


def show_forecasts(steps: Sequence[Forecast]) -> None:
    _show(_grid(steps, "counts", ["exact" if step.exact else "if none go" for step in steps]))
    if not steps[-1].exact:
        doubt = "Only a run can tell how many rows a cleaner, or a step after sampling, removes."
        output.notes([doubt])


def _show(grid: TextRows) -> None:
    """A line for each step where the classes fit side by side, or else a line for each class."""
    if columns_that_fit(grid, widest=_WIDEST_HEADING) < len(grid[0]):
        grid = [["class", *(row[0] for row in grid[1:])], *list(zip(*grid, strict=True))[1:]]
    while True:
        stop = max(2, columns_that_fit(grid, widest=_WIDEST_HEADING))
        output.show(plain_table([row[:stop] for row in grid], range(1, stop), _WIDEST_HEADING))
        if stop == len(grid[0]):
            return
        output.say()
        grid = [[row[0], *row[stop:]] for row in grid]


def _grid(steps: Sequence[StepReport | Forecast], heading: str, remarks: list[str]) -> TextRows:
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
