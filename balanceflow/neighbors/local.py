"""Searches over a table that is held in this process."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property

import numpy as np

from balanceflow.neighbors.batches import Effort
from balanceflow.neighbors.index import Indexes
from balanceflow.neighbors.points import Points
from balanceflow.neighbors.query import Candidates, is_plain
from balanceflow.neighbors.search import Rule, Search, places
from balanceflow.neighbors.top_k import Found, nothing
from balanceflow.neighbors.votes import Side, Votes
from balanceflow.threads import one_native_thread

# Pairs of a row and a candidate below which listing neighbours beats indexing each class.
LISTED_PAIRS = 2**23
# Locating any part of a table has the fixed cost of about this many rows.
ROWS_A_CALL = 10_000


class LocalSearch(Search):
    """Keeps what it built for the latest `among`. Several threads may use it at once."""

    _indexes: Indexes | None = None
    _votes: Votes | None = None

    def __init__(self, points: Points) -> None:
        self._points = points
        self._lock = threading.Lock()

    def points(self, rows: np.ndarray) -> Points:
        is_all = len(rows) == len(self._points) and bool((rows == np.arange(len(rows))).all())
        return self._points if is_all else self._points.take(rows)

    def nearest(self, rows: np.ndarray, k: int, among: np.ndarray) -> Found:
        return self._best(rows, k, among, 1)

    def neighbors(self, rows: np.ndarray, k: int, among: np.ndarray) -> np.ndarray:
        return self._best(rows, k, among, 1, "order")[0]

    def farthest(self, rows: np.ndarray, k: int, among: np.ndarray) -> Found:
        found, keys = self._best(rows, k, among, -1)
        return found, -keys

    def outvoted(
        self, rows: np.ndarray, k: int, among: np.ndarray, y: np.ndarray, rule: Rule
    ) -> np.ndarray:
        if len(rows) * len(among) <= LISTED_PAIRS or self._points.is_sparse:
            return super().outvoted(rows, k, among, y, rule)
        with self._lock:
            if not (self._votes and self._votes.are_among(among, y)):
                self._votes = Votes(self._points, among, y, self._votes)
            votes = self._votes
        lost, undecided = votes.decide(rows, k, rule, LISTED_PAIRS)
        lost[undecided] = super().outvoted(rows[undecided], k, among, y, rule)
        return lost

    def links(self, among: np.ndarray, y: np.ndarray) -> np.ndarray:
        if not is_plain(self._points, len(among), len(among)):
            # One index, made for the largest of the searches to come, serves them all.
            self._over(among).get(2, len(among) - np.bincount(y[among]).max())
        return super().links(among, y)

    def _is_nearest(
        self, rows: np.ndarray, rivals: np.ndarray, squared: np.ndarray, among: np.ndarray
    ) -> np.ndarray:
        if is_plain(self._points, len(rows), len(among)):
            return super()._is_nearest(rows, rivals, squared, among)
        side = Side(self._over(among).get(2, len(rows)), 1, holds_rows=True)
        return side.find(rows, bound=squared, enough=squared)[0][:, 0] == rivals

    def _best(
        self, rows: np.ndarray, k: int, among: np.ndarray, sign: int, effort: Effort = "exact"
    ) -> Found:
        if not (k and len(rows) and len(among)):
            return nothing(len(rows), k)
        skip = places(rows, among)
        if is_plain(self._points, len(rows), len(among)):
            few = Candidates(self.points(among))
            found, squared = (few.nearest if sign > 0 else few.farthest)(self.points(rows), k, skip)
            return np.where(found < 0, -1, among[found]), sign * squared
        holds_rows = bool((skip >= 0).any())
        with one_native_thread():  # once, since setting it is slow
            index = self._over(among).get(k + holds_rows, len(rows), sign)
            return Side(index, k, holds_rows).find(rows, effort=effort)

    def _over(self, among: np.ndarray) -> Indexes:
        with self._lock:
            if not (self._indexes and np.array_equal(among, self._indexes.rows)):
                self._indexes = Indexes(self._points, among.astype(np.int64))
            return self._indexes


class DeferredSearch(LocalSearch):
    """Puts off turning a table into points while only small parts of it are searched.

    `to_points` gives the points of some of the `count` rows, or for None of all, in one unit.
    """

    def __init__(self, to_points: Callable[[np.ndarray | None], Points], count: int) -> None:
        self._to_points = to_points
        self._allowance = count // 3
        self._lock = threading.Lock()

    @cached_property
    def _points(self) -> Points:  # type: ignore[override]
        self._allowance = 0
        return self._to_points(None)

    def _best(
        self, rows: np.ndarray, k: int, among: np.ndarray, sign: int, effort: Effort = "exact"
    ) -> Found:
        self._allowance -= ROWS_A_CALL + len(among)
        if self._allowance <= 0 or not np.array_equal(rows, among):
            return super()._best(rows, k, among, sign, effort)
        places = np.arange(len(among))
        found, keys = LocalSearch(self._to_points(among))._best(places, k, places, sign, effort)
        return among[found], keys
