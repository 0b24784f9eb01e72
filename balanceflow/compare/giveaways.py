"""Finds features that give the label away, such as a status recorded after the outcome."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from balanceflow.runner.state import State
from balanceflow.table.columns import MISSING, floats, level_codes

_MOST_ROWS = 200_000
_CHANCE = 1e-3
"""That any unrelated feature of the table has a run which counts."""
_NEARLY_ALL = 0.9
_ALL_BUT_SLIPS = 0.99
_MOST_BETWEEN = 2
_FEW_ROWS = 20
"""A smaller class is judged by its share in unbroken runs: honest features nearly part it."""


@dataclass(frozen=True)
class Giveaway:
    column: str
    label: str
    share: float
    """Of the class's rows, those that the column alone tells from the other classes."""

    @property
    def finding(self) -> str:
        return f"{self.column!r} alone singles out {self.share:.0%} of class {self.label!r}"


def giveaways(state: State, whole: bool = False) -> list[Giveaway]:
    """The features by which nearly all training rows of a smaller class stand apart, worst first.

    Sorted by such a feature, the class's rows come in runs too long to be chance, with few
    other rows between them. The runs are judged by their F1 score.
    With `whole`, only the features by which every class does: they give the whole label away.
    """
    roles, labelled = state.roles, np.flatnonzero(state.classes.codes != MISSING)
    # Shuffled, since the order of a file often follows the label and would break the ties.
    rows = np.random.default_rng(0).permutation(labelled)[:_MOST_ROWS]
    classes = state.classes.take(rows).ranked()
    if len(classes.labels) < 2 or not roles.features:
        return []
    y, sizes = classes.codes, classes.sizes()
    shortest = np.log(_CHANCE / len(y) / len(roles.features)) / np.log(sizes / len(y))
    reach = np.repeat(1 + _MOST_BETWEEN * (sizes >= _FEW_ROWS), sizes)

    def apart(column: pd.Series, is_category: bool) -> np.ndarray:
        values = (level_codes if is_category else floats)(column.iloc[rows])
        ordered = y[np.argsort(values, kind="stable")]
        places = np.argsort(ordered, kind="stable")
        is_new = np.diff(ordered[places], prepend=MISSING) != 0
        starts = np.flatnonzero(is_new | (np.diff(places, prepend=0) > reach))
        lengths, codes = np.diff(starts, append=len(y)), ordered[places[starts]]
        spans = places[starts + lengths - 1] - places[starts] + 1
        hits, called = (
            np.bincount(codes, x * (lengths >= shortest[codes])) for x in (lengths, spans)
        )
        f1 = 2 * hits / (sizes + np.where(sizes >= _FEW_ROWS, called, sizes))
        return np.array([hits / sizes, f1])

    scores = state.train.cells.summarise(
        {x: partial(apart, is_category=roles.types[x] == "category") for x in roles.features}
    )
    found = []
    for name, (share, f1) in scores.items():
        code = 1 + int(np.argmax(f1[1:]))
        if f1[code] >= _NEARLY_ALL and not (whole and f1.min() < _ALL_BUT_SLIPS):
            found.append(Giveaway(name, classes.labels[code], float(share[code])))
    return sorted(found, key=lambda each: -each.share)
