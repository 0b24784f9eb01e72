"""The plots. They hold no user's text: names and legends are set in the page, by the browser."""

from __future__ import annotations

import base64
import io
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from PIL import Image

from balanceflow.report.palette import GRID, INK, OTHER
from balanceflow.report.regions import Window
from balanceflow.report.sample import RowSample

_STYLE = {
    "font.size": 9,
    "axes.edgecolor": "#c3cad2",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-3, 5),
    "grid.color": GRID,
    "text.color": INK,
    "xtick.color": "#616e7c",
    "ytick.color": "#616e7c",
}

# The style is process-wide, so overlapping threads would leave ours in place of the user's.
_style_lock = threading.RLock()

_THIN, _BOLD = {"linewidths": 0.55, "alpha": 0.65}, {"linewidths": 1.1}

Line = tuple[np.ndarray, np.ndarray, str]
"""x, y and a colour."""


@contextmanager
def styled() -> Iterator[None]:
    """The same pictures whatever the user's matplotlibrc says."""
    with _style_lock, matplotlib.style.context(["default", _STYLE]):
        yield


def draw_rows(axes: Axes, points: RowSample, window: Window, colours: Mapping[str, str]) -> None:
    """Real rows are dots, new rows rings, and removed rows crosses."""
    rgb = np.array([to_rgb(colours.get(label, OTHER)) for label in points.labels])
    size = float(np.clip(400 / np.sqrt((~points.is_new).sum() + 1), 8, 24))
    kept = ~points.is_removed
    few_removed = points.is_removed.sum() < min(400, len(points.y) / 3)

    def scatter(mask: np.ndarray, order: float, size: float, fill: bool, **style: Any) -> None:
        rows = np.flatnonzero(mask)
        rows = rows[np.argsort(points.y[rows], kind="stable")]  # rarer classes on top
        colour = rgb[points.y[rows]] * style.pop("shade", 1)
        paint = {"c": colour} if fill else {"facecolors": "none", "edgecolors": colour}
        if len(rows):
            x, y = points.xy[rows].T
            axes.scatter(x, y, s=size, zorder=order, **(style | paint))

    real = kept & ~points.is_new
    largest = (points.y == 0) & few_removed
    scatter(real & largest, 2, size, True, linewidths=0, alpha=0.6)
    # A copy's ring goes round the real row that would hide it.
    spots = points.xy @ np.array([1, 1j])
    copies = kept & points.is_new & np.isin(spots, spots[real])
    scatter(copies, 3, size * 3.6, False, **_THIN)
    scatter(
        kept & points.is_new & ~copies,
        3,
        size,
        False,
        **(_THIN if points.is_new.sum() > 200 else _BOLD),
    )
    scatter(real & ~largest, 4, size * 1.3, True, linewidths=0.3, edgecolors="white", shade=0.88)
    # A few crosses must stand out; many must not bury the rows that stay.
    if few_removed:
        scatter(~kept, 5, size * 1.5, True, marker="x", linewidths=1, shade=0.55)
    else:
        scatter(~kept, 1.5, size * 0.7, True, marker="x", linewidths=0.5, alpha=0.42)
    axes.set(xlim=(window.low[0], window.high[0]), ylim=(window.low[1], window.high[1]))
    axes.locator_params(nbins=5)


def draw_regions(axes: Axes, chances: np.ndarray, window: Window, colours: Sequence[str]) -> None:
    xs, ys = np.linspace(window.low, window.high, len(chances)).T
    for code in np.unique(chances.argmax(axis=2)):
        lead = chances[..., code] - np.delete(chances, code, axis=2).max(axis=2)
        tint = 0.83 + 0.17 * np.array(to_rgb(colours[code]))
        axes.contourf(xs, ys, lead, [0, 2], colors=[tint], zorder=0)
        if lead.min() < 0 < lead.max():
            axes.contour(xs, ys, lead, [0], colors=INK, linewidths=0.7, zorder=6)


def rows_picture(
    points: RowSample, window: Window, colours: Mapping[str, str], chances: np.ndarray | None = None
) -> str:
    with styled():
        axes = _axes()
        if chances is not None:
            draw_regions(axes, chances, window, [colours.get(x, OTHER) for x in points.labels])
        draw_rows(axes, points, window, colours)
        return _address(axes)


def lines_picture(lines: Sequence[Line], guide: Line, marked: bool) -> str:
    """The first line is drawn boldest, and `guide` dashed."""
    with styled():
        axes = _axes()
        axes.plot(guide[0], guide[1], color=guide[2], linestyle="--", linewidth=0.9)
        for number, (x, y, colour) in enumerate(lines):
            axes.plot(
                x,
                y,
                color=colour,
                linewidth=1.1 if number else 1.9,
                zorder=2 if number else 3,
                marker="o" if marked else None,
                markersize=2.8,
            )
        axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.02))
        axes.grid()
        return _address(axes)


def png(figure: Figure, dpi: int) -> bytes:
    """With a palette, which makes it a third of the size."""
    full, small = io.BytesIO(), io.BytesIO()
    figure.savefig(full, format="png", dpi=dpi, pil_kwargs={"compress_level": 0})
    image = Image.open(full).convert("RGB")
    image.quantize(256, Image.Quantize.MEDIANCUT).save(small, "png")
    return small.getvalue()


def _axes() -> Axes:
    return Figure(figsize=(4.4, 3.6), layout="constrained").add_subplot()


def _address(axes: Axes) -> str:
    assert isinstance(axes.figure, Figure)
    return f"data:image/png;base64,{base64.b64encode(png(axes.figure, 200)).decode()}"
