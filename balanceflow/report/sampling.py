"""The page's sections about samplers."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from balanceflow.report.drawing import rows_picture
from balanceflow.report.observations import Stretch
from balanceflow.report.regions import Window, class_chances

_MOST_CLASSES_FOR_REGIONS = 30


def stretch_view(stretch: Stretch, colours: Mapping[str, str]) -> dict[str, Any]:
    first, last = stretch.changes[0].before, stretch.changes[-1].after
    window, regions = Window.around(first), None
    picture = partial(rows_picture, window=window, colours=colours, names=stretch.plane.names)
    if len(first.labels) <= _MOST_CLASSES_FOR_REGIONS and first.xy.size:
        # The same real rows in both, so that only the regions differ.
        regions = [picture(first, chances=class_chances(x, window)) for x in (first, last)]
    return {
        **vars(stretch),
        "colours": {label: colours[label] for label in first.labels if label in colours},
        "window": window,
        "picture": picture,
        "regions": regions,
    }
