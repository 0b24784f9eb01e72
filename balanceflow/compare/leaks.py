"""Finds what may flatter the scores, where only the user can know whether it does."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from balanceflow.compare.folds import Folds
from balanceflow.table.columns import MISSING
from balanceflow.table.related import find_related

_WORTH_SAYING = 0.02


def leak_notes(folds: Folds) -> Iterator[str]:
    """The ids and copies that the recipe's own `group` or `time` lets into several folds."""
    state, fold_of = folds.state, folds.assignments[0]
    related = find_related(state.train.cells, state.roles, folds.layout.y, asks=False)
    for name, codes in related.keys.items():
        one_fold = np.empty(codes.max() + 2, fold_of.dtype)
        one_fold[codes] = fold_of
        shared = np.isin(codes, codes[fold_of != one_fold[codes]]) & (codes != MISSING)
        if shared.mean() < _WORTH_SAYING:
            continue
        if name is None:
            yield (
                f"{shared.sum():,} rows have a copy in another fold, so the scores are too high. "
                "A `split` with neither `time` nor `group: none` keeps copies together."
            )
        else:
            yield (
                f"{shared.sum():,} rows share their {name!r} with a row of another fold. If it "
                "names a person or thing, and the model is meant for new ones, the scores are "
                f"too high: use `- split: {{group: {name}}}`."
            )
