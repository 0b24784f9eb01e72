"""Finds what may flatter the scores, where only the user can know whether it does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from balanceflow.compare.folds import Folds

_WORTH_SAYING = 0.02


def leak_notes(folds: Folds) -> Iterator[str]:
    """The ids and copies that the recipe's own `group` or `time` lets into several folds."""
    state, fold_of = folds.state, folds.assignments[0]
    related = replace(state, classes=folds.classes).related(doubting=False)
    counts: Counter[str | None] = Counter()
    for fold in np.unique(fold_of):
        counts.update(dict(related.shared(fold_of == fold, fold_of != fold)))
    for name, shared in counts.items():
        if shared < _WORTH_SAYING * len(fold_of):
            continue
        if name is None:
            yield (
                f"{shared:,} rows have a copy in another fold, so the scores are too high. "
                "A `split` with neither `time` nor `group: none` keeps copies together."
            )
        else:
            yield (
                f"{shared:,} rows share their {name!r} with a row of another fold. If it "
                "names a person or thing, and the model is meant for new ones, the scores are "
                f"too high: use `- split: {{group: {name}}}`."
            )
