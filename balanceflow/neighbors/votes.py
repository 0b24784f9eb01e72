"""Settles a vote among neighbours without listing them, and remembers why rows won.

A row wins its vote when enough friends (rows of its class) come before enough enemies. So take
any friends from close by, and look for enemies only within their distance. Usually there are none.
Where there are, look for friends within the enemies' distance, and stop at the first that will do.
"""

from __future__ import annotations

import threading
from dataclasses import dataclass

import numpy as np

from balanceflow.neighbors.batches import Effort, find
from balanceflow.neighbors.index import Index, Indexes
from balanceflow.neighbors.points import Points
from balanceflow.neighbors.search import Rule
from balanceflow.neighbors.top_k import Found, without

# A vote of fewer neighbours is usually the first of a rising series (all_knn). Winning by this
# many costs little more, and settles the later ones too.
_LOOK_AHEAD = 3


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


def _friends_first(rows: np.ndarray, friends: Side, enemies: Side) -> tuple[np.ndarray, np.ndarray]:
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


class Votes:
    """Votes among one set of rows.

    A row's proof is some friends (its witnesses), and the most enemies that can come before them.
    Taking rows away brings no enemy closer, so a proof lasts as long as its witnesses do.
    """

    def __init__(
        self, points: Points, among: np.ndarray, y: np.ndarray, earlier: Votes | None
    ) -> None:
        self._points, self._among, self._y = points, among.astype(np.int64), y.copy()
        self._sizes = np.bincount(y[among], minlength=int(y.max()) + 1)
        # One place past the end stands for a missing witness, -1.
        self._present = np.zeros(len(y) + 1, bool)
        self._present[among] = True
        self._indexes: dict[bytes, Indexes] = {}
        self._lock = threading.Lock()
        self._witnesses = np.empty((0, len(y)), np.int64)
        self._enemies_ahead = np.zeros(len(y), np.int64)
        if earlier and earlier._present[among].all() and np.array_equal(y, earlier._y):
            with earlier._lock:
                self._witnesses = np.where(
                    self._present[earlier._witnesses], earlier._witnesses, -1
                )
                self._enemies_ahead = earlier._enemies_ahead.copy()

    def are_among(self, among: np.ndarray, y: np.ndarray) -> bool:
        return np.array_equal(among, self._among) and np.array_equal(y, self._y)

    def decide(
        self, rows: np.ndarray, k: int, rule: Rule, few_pairs: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which rows lose; and the places of those that must have their neighbours listed."""
        if k < _LOOK_AHEAD and not len(self._witnesses) and self._present[rows].all():
            self._count(rows, _LOOK_AHEAD, 1, few_pairs)
        friends = k if rule == "all" else k // 2 + 1
        # Without a majority, a class can still win on a tie or against divided enemies.
        final = rule == "all" or (k % 2 == 1 and np.count_nonzero(self._sizes) <= 2)
        won, counted = self._count(rows, friends, k + 1 - friends, few_pairs)
        return ~won, np.flatnonzero(~won & ~(counted & final))

    def _count(
        self, rows: np.ndarray, friends: int, enemies: int, few_pairs: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are known to have `friends` ahead of `enemies`, and which were looked at."""
        with self._lock:
            won = (self._witnesses.take(rows, 1) >= 0).sum(axis=0) >= friends
            won &= self._enemies_ahead[rows] < enemies
        counted = np.zeros(len(rows), bool)
        asked = np.flatnonzero(~won)
        codes = self._y[rows[asked]]
        classes = np.flatnonzero(self._sizes)
        for code in np.flatnonzero(np.bincount(codes)):
            at = asked[codes == code]
            # Each class needs an index of all the others, which a small share cannot repay.
            minor = len(classes) > 2 and len(at) < len(asked) // 16
            if minor or len(at) * len(self._among) <= few_pairs:
                continue
            counted[at] = True
            if self._sizes[code] in (0, len(self._among)):
                won[at] = self._sizes[code] > 0
                continue
            k, queries = max(friends + 1, enemies), len(asked)
            ours = Side(self._index(classes[classes == code], k, queries), friends, True)
            theirs = Side(self._index(classes[classes != code], k, queries), enemies, False)
            won[at], witnesses = _friends_first(rows[at], ours, theirs)
            self._remember(rows[at[won[at]]], witnesses[won[at]], enemies - 1)
        return won, counted

    def _remember(self, rows: np.ndarray, witnesses: np.ndarray, enemies_ahead: int) -> None:
        with self._lock:
            if (more := witnesses.shape[1] - len(self._witnesses)) > 0:
                self._witnesses = np.vstack([self._witnesses, np.full((more, len(self._y)), -1)])
            self._witnesses[: witnesses.shape[1], rows] = witnesses.T
            self._witnesses[witnesses.shape[1] :, rows] = -1
            self._enemies_ahead[rows] = enemies_ahead

    def _index(self, codes: np.ndarray, k: int, queries: int) -> Index:
        with self._lock:
            if (key := codes.tobytes()) not in self._indexes:
                members = self._among[np.isin(self._y[self._among], codes)]
                # Keeping two is enough for two classes, and holds memory linear for many.
                self._indexes = dict(list(self._indexes.items())[-1:])
                self._indexes[key] = Indexes(self._points, members)
            indexes = self._indexes[key]
        # A count searches only the smaller side in full.
        smaller = min(len(indexes.rows), len(self._among) - len(indexes.rows))
        return indexes.get(k, queries, searched=smaller)
