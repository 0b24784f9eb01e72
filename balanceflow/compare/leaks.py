"""Finds what may flatter the scores, where only the user can know whether it does."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from balanceflow.compare.folds import Folds
from balanceflow.table.hashing import row_hashes
from balanceflow.table.identifiers import named_like_id

_WORTH_SAYING = 0.02
_MANY_VALUES = 20


def leak_notes(folds: Folds) -> Iterator[str]:
    frame, roles, layout = folds.state.train.cells.frame(), folds.state.roles, folds.layout
    fold_of = folds.assignments[0]
    twins = _in_several_folds(row_hashes(frame[[*roles.features, roles.target]]), fold_of)
    shares = np.bincount(layout.y, twins) / np.bincount(layout.y)
    if shares.max() >= _WORTH_SAYING:
        worst = int(np.argmax(shares))
        yield (
            f"{twins.sum():,} rows have a twin in another fold, with the same features and label "
            f"({shares[worst]:.0%} of class {folds.classes.labels[worst]!r}). If they "
            "are copies, and not separate cases that happen to agree, the scores are too high: "
            "add `- drop_duplicates` after loading."
        )
    if layout.group is not None or layout.moment is not None:
        return
    for name, type in roles.types.items():
        if name == roles.target or type not in ("category", "integer"):
            continue
        if name in roles.carried or (named_like_id(name) and name not in roles.declared):
            codes, values = pd.factorize(frame[name])
            shared = _in_several_folds(codes, fold_of) & (codes >= 0)
            if len(values) >= _MANY_VALUES and shared.mean() >= _WORTH_SAYING:
                yield (
                    f"{shared.sum():,} rows share their {name!r} with a row of another fold. If it "
                    "names a person or thing, and the model is meant for new ones, the scores are "
                    f"too high: use `- split: {{group: {name}}}`."
                )


def _in_several_folds(keys: np.ndarray, fold_of: np.ndarray) -> np.ndarray:
    code = pd.factorize(keys)[0]
    one_fold = np.empty(code.max() + 1, fold_of.dtype)
    one_fold[code] = fold_of
    return np.asarray(np.bincount(code, fold_of != one_fold[code])[code] > 0)
