"""Draws the pictures of gallery.md: `python docs/gallery.py [SAMPLER...]`."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from balanceflow.recipe import load_recipe
from balanceflow.registry import Registry
from balanceflow.report.drawing import draw_regions, draw_rows, png, styled
from balanceflow.report.palette import INK, class_colours
from balanceflow.report.regions import Window, class_chances
from balanceflow.report.sample import Change, RowSample
from balanceflow.report.watching import Observations
from balanceflow.runner.execution import stages

RECIPE = """\
version: 1
target: class
steps:
  - generate: {rows: 800, shares: {common: 0.8, scarce: 0.16, rare: 0.04}, separation: 2.5}
"""


def change_by(sampler: str) -> Change:
    with tempfile.TemporaryDirectory() as folder:
        recipe = Path(folder, "recipe.yaml")
        recipe.write_text(f"{RECIPE}  - {sampler}\n")
        seen = Observations(load_recipe(recipe, Registry()))
        for stage in stages(seen.plan):
            seen(stage)
    return seen.stretches[0].samplers[0].change


def picture(sampler: str, change: Change) -> bytes:
    window, colours = Window.around(change.before), class_colours(change.before.labels)
    figure = Figure(figsize=(8.4, 3.9), layout="constrained")
    sides = {"before": change.before, f"after {sampler}": change.after}
    for axes, (title, points) in zip(figure.subplots(1, 2), sides.items(), strict=True):
        draw_regions(axes, class_chances(points, window), window, list(colours.values()))
        draw_rows(axes, points, window, colours)
        axes.set_title(title, loc="left", fontweight="bold", fontsize=10)
        axes.set_title(counts(points), loc="right", fontsize=10)
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
    keys = [mark(label, "o", colour) for label, colour in colours.items()]
    keys += [mark("new", "o", INK, fillstyle="none")] * bool(change.added)
    keys += [mark("removed", "x", INK)] * bool(change.removed)
    figure.legend(handles=keys, loc="outside lower center", ncols=5, frameon=False, handletextpad=0)
    return png(figure, dpi=110)


def counts(points: RowSample) -> str:
    kept = points.y[~points.is_removed]
    return " : ".join(str((kept == code).sum()) for code in range(len(points.labels)))


def mark(label: str, marker: str, colour: str, **style: str) -> Line2D:
    return Line2D([], [], label=label, marker=marker, color=colour, linestyle="", ms=5, **style)


if __name__ == "__main__":
    samplers = [name for name, step in Registry().built_in.items() if step.is_sampler]
    for name in sys.argv[1:] or samplers:
        with styled():
            drawn = picture(name, change_by(name))
        (Path(__file__).parent / "gallery" / f"{name}.png").write_bytes(drawn)
