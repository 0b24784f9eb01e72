"""A comparison's tables and verdict. They are the command's result, so they go to stdout."""

from __future__ import annotations

import sys
from itertools import accumulate
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.table import Table

from balanceflow.cli import output
from balanceflow.cli.output import cell
from balanceflow.cli.tables import plain_table
from balanceflow.compare.metrics import BLIND_TO_THRESHOLD, LOWER_IS_BETTER
from balanceflow.compare.results import digits
from balanceflow.io.secrets import hide_passwords

if TYPE_CHECKING:
    from balanceflow.compare.results import Judgement

_ALSO_SHOWN = ("recall", "precision", "brier", "f1", "roc_auc")
_STYLES = {"better": "green", "worse": "red", "tie": "dim"}


def show_judgement(judgement: Judgement) -> None:
    advice, metric = judgement.recommendation, judgement.metric
    key = f"Score: {metric}. Intervals: 95% or wider."
    key += " Lower is better." * (metric in LOWER_IS_BETTER)
    key += " No threshold can change it." * (metric in BLIND_TO_THRESHOLD)
    blocks: list[RenderableType] = [cell(judgement.method), cell(key), ""]
    for model in judgement.models:
        blocks += [_table(judgement, model), ""]
    failures = {entry.name: entry.failure for entry in judgement.entries if entry.failure}
    for name, why in failures.items():
        blocks += [cell(hide_passwords(f"`{name}` failed. {why}")), ""]
    blocks += [cell(advice.headline, "bold"), cell(advice.reason), cell(advice.advice)]
    output.show(*blocks, stream=sys.stdout)
    if advice.yaml:
        # Not through rich, whose wrapping would spoil it for pasting.
        print(f"\n{output.harmless(advice.yaml)}", end="", flush=True)


def _table(judgement: Judgement, model: str) -> Table:
    metric, places = judgement.metric, digits(judgement.metric)
    others = [name for name in _ALSO_SHOWN if name != metric]
    grid = [[cell(each) for each in (model, "score", "against none", "", *others)]]
    for entry in judgement.of_model(model):
        wins = entry.name == judgement.recommendation.by_model[model]
        row = [cell(entry.name, "bold" if wins else "")]
        if entry.failure:
            grid.append([*row, cell("failed", "red"), *[cell("")] * (len(others) + 2)])
            continue
        row.append(cell(f"{entry.mean(metric):.{places}f}"))
        if gap := entry.difference:
            interval = f"{gap.mean:+z.{places}f} ± {gap.high - gap.mean:.{places}f}"
            row += [cell(interval), cell(gap.verdict, _STYLES[gap.verdict])]
        else:
            row += [cell(""), cell("")]
        grid.append(row + [cell(f"{entry.mean(x):.{digits(x)}f}") for x in others])

    widths = accumulate(max(x.cell_len for x in column) + 2 for column in zip(*grid, strict=True))
    room = output.console(sys.stdout).width + 2
    shown = max(4, sum(width <= room for width in widths))
    heading, *rows = (row[:shown] for row in grid)
    return plain_table(heading, rows, right={1, 2, *range(4, shown)})
