"""Picks each new row's categories by a vote of its neighbours, as in SMOTE-NC and SMOTE-N."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from balanceflow.names import fold_level
from balanceflow.table.columns import MISSING
from balanceflow.table.profile import Profile

_MEANS_SET = {"1", "1.0", "true", "t", "yes", "y"}
_ROWS_TO_RULE_OUT = 200

Codes = Mapping[str, np.ndarray]


def elected_rows(
    parents: pd.DataFrame, profile: Profile, base: np.ndarray, voters: np.ndarray
) -> dict[str, np.ndarray]:
    """For each category, the parent whose cell each new row takes.

    A tie goes to the base row's level, then to the first voter. Missing values do not vote,
    and one in the base row stays missing.
    """
    codes = profile.level_codes(parents)
    elected: dict[str, np.ndarray] = {}
    by_voter = voters.T.copy()  # NumPy is slow on many short lines
    for ballot in _ballots(codes, profile):
        support = sum(_support(codes[name][by_voter], codes[name][base]) for name in ballot)
        winner = voters[np.arange(len(base)), np.argmax(support, axis=0)]
        is_missing = np.any([codes[name] == MISSING for name in ballot], axis=0)
        elected.update(
            dict.fromkeys(ballot, np.where(is_missing[base] | is_missing[winner], base, winner))
        )
    return elected


def elected_by_flags(flags: Any, base: np.ndarray, voters: np.ndarray) -> np.ndarray:
    """The one voter who supplies all of very many sparse flags, as `_ballots` would have it."""

    def differing(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        return np.asarray(abs(flags[ours] - flags[theirs]).sum(axis=1))

    dissent = [differing(x, base) + 2 * sum(differing(x, y) for y in voters.T) for x in voters.T]
    return voters[np.arange(len(base)), np.argmin(dissent, axis=0)]


def _support(votes: np.ndarray, own: np.ndarray) -> np.ndarray:
    agreeing = sum((votes == vote for vote in votes), np.int32(0))
    return np.asarray((2 * agreeing + (votes == own)) * (votes != MISSING))


def _ballots(codes: Codes, profile: Profile) -> list[list[str]]:
    """Columns that one voter supplies together, since separate votes could contradict each other.

    Where some voter holds the commonest level of each, the outcome is that of separate votes.
    """
    from scipy.sparse.csgraph import connected_components

    names = np.array(list(codes), dtype=object)
    if not len(names):
        return []
    tied = np.zeros((len(names), len(names)), bool)
    flags = dict(_flags(codes, profile))
    if flags:
        # Flags that are never set in the same row may be the levels of one one-hot category.
        matrix = np.array(list(flags.values()), dtype=np.float32)
        tied[np.ix_(list(flags), list(flags))] = matrix @ matrix.T == 0
    columns = np.array(list(codes.values()), dtype=np.int32)
    for index, column in enumerate(columns):
        if index not in flags:
            tied[index, _settled_by(column, columns)] = True
    count, group = connected_components(tied, directed=False)
    return [list(names[group == each]) for each in range(count)]


def _flags(codes: Codes, profile: Profile) -> Iterator[tuple[int, np.ndarray]]:
    """For each yes-or-no column that is set in some row: its index, and the rows where it is."""
    for index, (name, column) in enumerate(codes.items()):
        set_level = [1]
        if levels := profile.categories.get(name):
            if len(levels.values) != 2:
                continue
            is_set = [fold_level(str(value)) in _MEANS_SET for value in levels.values]
            set_level = list(np.flatnonzero(is_set))
        if (rows := np.isin(column, set_level)).any():
            yield index, rows


def _settled_by(column: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The columns whose level follows from this one's, as a country does from its city."""
    known = np.flatnonzero(column != MISSING)
    _, first, level = np.unique(column[known], return_index=True, return_inverse=True)
    settled = np.arange(len(columns))
    if not 2 < len(first) <= len(known) / 2:  # levels that hardly repeat are no evidence
        return settled[:0]
    for rows in (slice(_ROWS_TO_RULE_OUT), slice(None)):
        ours = columns[np.ix_(settled, known[rows])]
        firsts = columns[np.ix_(settled, known[first[level[rows]]])]
        agree = ((ours == firsts) | (ours == MISSING) | (firsts == MISSING)).all(axis=1)
        settled = settled[agree]
    # A column that is constant here, or mostly empty, agrees with anything.
    return settled[[_varies(columns[each, known]) for each in settled]] if len(settled) else settled


def _varies(column: np.ndarray) -> bool:
    levels = column[column != MISSING]
    return 2 * len(levels) > len(column) and levels.min() != levels.max()
