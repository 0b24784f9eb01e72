"""A plain table of users' text."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import Literal

from rich import box
from rich.table import Table
from rich.text import Text

from balanceflow.cli.output import cell


def plain_table(
    headings: Sequence[str | Text],
    rows: Iterable[Sequence[str | Text]],
    right: Container[int] = (),
    widest: int | None = None,
) -> Table:
    """`right` holds the positions of the columns that are aligned to the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)
    for position, heading in enumerate(headings):
        justify: Literal["left", "right"] = "right" if position in right else "left"
        table.add_column(cell(heading), justify=justify, overflow="fold", max_width=widest)
    for row in rows:
        table.add_row(*map(cell, row))
    return table
