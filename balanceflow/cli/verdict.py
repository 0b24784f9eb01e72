"""A comparison's tables and verdict. They are the command's result, so they go to stdout."""

from __future__ import annotations

import sys
from itertools import accumulate
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from balanceflow.cli import output
from balanceflow.cli.output import cell
from balanceflow.cli.tables import plain_table
from balanceflow.compare.metrics import BLIND_TO_THRESHOLD, LOWER_IS_BETTER
from balanceflow.compare.results import ErrorPoint, per_class, shown
from balanceflow.io.secrets import hide_passwords

if TYPE_CHECKING:
    from balanceflow.compare.results import HeldOutResult, Judgement, OperatingPoint

_ALSO_SHOWN = ("recall", "precision", "brier", "f1", "roc_auc")
_ERRORS_SHOWN = ("bias_common", "mae_rare", "mae", "rmse_rare", "rmse", "sera")
_MOST_CLASSES = 30
_STYLES = {"better": "green", "worse": "red", "tie": "dim"}


def show_judgement(judgement: Judgement) -> None:
    advice, metric = judgement.recommendation, judgement.metric
    key = f"Score: {metric}; a guess gets {shown(metric, judgement.by_chance)}."
    key += " Lower is better." * (metric in LOWER_IS_BETTER)
    key += " No threshold can change it." * (metric in BLIND_TO_THRESHOLD)
    key += " All are calibrated, and all but `none` have a tuned threshold." * (not judgement.rare)
    key += " Intervals: 95% or wider."
    blocks: list[RenderableType] = [cell(judgement.method), cell(key), ""]
    for model in judgement.models:
        blocks += [_table(judgement, model), ""]
    failures = {entry.name: entry.failure for entry in judgement.entries if entry.failure}
    for name, why in failures.items():
        blocks += [cell(hide_passwords(f"`{name}` failed. {why}")), ""]
    if judgement.caution:
        blocks += [cell(judgement.caution, "yellow"), ""]
    blocks += [cell(advice.headline, "bold"), cell(advice.reason), cell(advice.advice)]
    output.show(*blocks, stream=sys.stdout)
    if advice.yaml:
        # Not through rich, whose wrapping would spoil it for pasting.
        print(f"\n{output.harmless(advice.yaml)}", end="", flush=True)
    point, labels = judgement.operating_point, list(judgement.classes)
    blocks = ["", cell(f"{point.rule} {point.outcome}"), *_classes(point, labels)]
    if judgement.test:
        blocks += _test(judgement.test, labels)
    output.show(*blocks, stream=sys.stdout)


def _test(test: HeldOutResult, labels: list[str]) -> list[RenderableType]:
    rows = [
        [name, *(shown(name, x) for x in vars(each).values())]
        for name, each in test.metrics.items()
    ]
    return [
        *("", cell(f"On the {test.rows:,} test rows", "bold"), cell(test.operating_point.outcome)),
        *[cell(test.caution, "yellow")] * bool(test.caution),
        *("", plain_table(["metric", "score", "95% from", "to"], rows, right={1, 2, 3})),
        *_classes(test.operating_point, labels),
    ]


def _classes(point: OperatingPoint | ErrorPoint, labels: list[str]) -> list[RenderableType]:
    """With several classes, each one's results and, where it fits, its row of the confusion."""
    if isinstance(point, ErrorPoint) or len(labels) == 2:
        return []
    listed = list(per_class(point.confusion, labels).items())[:_MOST_CLASSES]
    grid = [["class", "rows", "recall", "precision", *(f"as {label}" for label, _ in listed)]]
    for (label, x), counts in zip(listed, point.confusion, strict=False):
        figures = [f"{x['rows']:,.0f}", f"{x['recall']:.3f}", f"{x['precision']:.3f}"]
        grid.append([label, *figures, *(f"{n:,.0f}" for n in counts[: len(listed)])])
    cells = [list(map(cell, row)) for row in grid]
    width = len(grid[0]) if _fitting(cells) == len(grid[0]) else 4
    heading, *rows = (row[:width] for row in cells)
    blocks: list[RenderableType] = ["", plain_table(heading, rows, right=range(1, width))]
    return blocks + ["`--json` has the whole confusion matrix."] * (width < len(labels) + 4)


def _fitting(grid: list[list[Text]]) -> int:
    """How many columns the terminal has room for."""
    widths = accumulate(max(x.cell_len for x in column) + 2 for column in zip(*grid, strict=True))
    room = output.console(sys.stdout).width + 2
    return sum(width <= room for width in widths)


def _table(judgement: Judgement, model: str) -> Table:
    metric = judgement.metric
    others = [name for name in (_ERRORS_SHOWN if judgement.rare else _ALSO_SHOWN) if name != metric]
    grid = [[cell(each) for each in (model, "score", "against none", "", *others)]]
    for entry in judgement.of_model(model):
        wins = (
            judgement.recommendation.conclusive
            and entry.name == judgement.recommendation.by_model[model]
        )
        row = [cell(entry.name, "bold" if wins else "")]
        if entry.failure:
            grid.append([*row, cell("failed", "red"), *[cell("")] * (len(others) + 2)])
            continue
        row.append(cell(shown(metric, entry.deployed(metric).mean())))
        if gap := entry.difference:
            interval = f"{shown(metric, gap.mean, '+')} ± {shown(metric, gap.high - gap.mean)}"
            row += [cell(interval), cell(gap.verdict, _STYLES[gap.verdict])]
        else:
            row += [cell(""), cell("")]
        grid.append(row + [cell(shown(x, entry.deployed(x).mean())) for x in others])

    width = max(4, _fitting(grid))
    heading, *rows = (row[:width] for row in grid)
    return plain_table(heading, rows, right={1, 2, *range(4, width)})
