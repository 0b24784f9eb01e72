"""Searches over a table that is held in this process."""

from __future__ import annotations

import threading

import numpy as np

from balanceflow.neighbors.points import Points
from balanceflow.neighbors.query import Candidates
from balanceflow.neighbors.search import Rule, Search, places
from balanceflow.neighbors.top_k import Found
from balanceflow.neighbors.votes import Votes

# Pairs of a row and a candidate below which listing neighbours beats indexing each class.
LISTED_PAIRS = 2**23


class LocalSearch(Search):
    """Keeps what it built for the latest `among`. Several threads may use it at once."""

    _latest: tuple[np.ndarray, Candidates] | None = None
    _votes: Votes | None = None

    def __init__(self, points: Points) -> None:
        self._points = points
        self._lock = threading.Lock()

    def points(self, rows: np.ndarray) -> Points:
        return self._points.take(rows)

    def nearest(
        self, rows: np.ndarray, k: int, among: np.ndarray, bound: np.ndarray | None = None
    ) -> Found:
        candidates, queries = self._sides(rows, among)
        found, squared = candidates.nearest(queries, k, places(rows, among), bound)
        return np.append(among, -1)[found], squared

    def neighbors(self, rows: np.ndarray, k: int, among: np.ndarray) -> np.ndarray:
        candidates, queries = self._sides(rows, among)
        found, _ = candidates.nearest(queries, k, places(rows, among), effort="order")
        return np.append(among, -1)[found]

    def farthest(self, rows: np.ndarray, k: int, among: np.ndarray) -> Found:
        candidates, queries = self._sides(rows, among)
        found, squared = candidates.farthest(queries, k, places(rows, among))
        return np.append(among, -1)[found], squared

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

    def _sides(self, rows: np.ndarray, among: np.ndarray) -> tuple[Candidates, Points]:
        with self._lock:
            if not (self._latest and np.array_equal(among, self._latest[0])):
                self._latest = among.copy(), Candidates(self.points(among))
            candidates = self._latest[1]
        return candidates, candidates.points if np.array_equal(rows, among) else self.points(rows)
