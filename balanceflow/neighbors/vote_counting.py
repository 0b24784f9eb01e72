"""Settles a vote among neighbours without listing them.

A row wins its vote when enough friends (rows of its class) come before enough enemies. So take
any friends from close by, and look for enemies only within their distance. Usually there are none.
Where there are, look for friends within the enemies' distance, and stop at the first that will do.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from balanceflow.neighbors.batches import Effort, find
from balanceflow.neighbors.index import Index
from balanceflow.neighbors.top_k import Found, without


@dataclass(frozen=True)
class Side:
    """Candidates, how many must arrive, and whether the rows themselves may be among them."""

    index: Index
    count: int
    holds_rows: bool

    def find(
        self,
        rows: np.ndarray,
        bound: np.ndarray | None = None,
        enough: np.ndarray | None = None,
        effort: Effort = "exact",
    ) -> Found:
        k = self.count + self.holds_rows
        index = self.index
        found = find(index, index.points, rows, k, bound=bound, enough=enough, effort=effort)
        return without(found, rows) if self.holds_rows else found


def race(rows: np.ndarray, friends: Side, enemies: Side) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row's friends arrive first and, where they do, friends that prove it."""
    # The side that goes second is searched in full, so it should not be much the larger.
    swapped = 4 * len(friends.index) < len(enemies.index)
    first, second = (enemies, friends) if swapped else (friends, enemies)
    cheap = len(second.index) < 20_000
    ours, our_keys = first.find(rows, effort="home" if cheap else "nearby")
    theirs, their_keys = second.find(rows, bound=our_keys[:, -1])

    open_ = np.flatnonzero(theirs[:, -1] >= 0)
    mark, marker = their_keys[open_, -1], theirs[open_, -1]
    ours[open_], our_keys[open_] = first.find(rows[open_], bound=mark, enough=mark)
    last, last_key = ours[open_, -1], our_keys[open_, -1]
    first_wins = ours[:, -1] >= 0
    first_wins[open_] = (last_key < mark) | ((last_key == mark) & (last < marker))
    if swapped:
        return ~first_wins & (theirs[:, -1] >= 0), theirs
    return first_wins, ours
