"""Puts off turning a table into points while only small parts of it are searched."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from balanceflow.neighbors.local import LocalSearch
from balanceflow.neighbors.points import Points
from balanceflow.neighbors.search import Rule, Search
from balanceflow.neighbors.top_k import Found

# Locating any part of a table has the fixed cost of about this many rows.
ROWS_A_CALL = 10_000


class DeferredSearch(Search):
    """`to_points` gives the points of some of the `count` rows, or for None of all, in one unit."""

    def __init__(self, to_points: Callable[[np.ndarray | None], Points], count: int) -> None:
        self._to_points = to_points
        self._allowance = count // 3

    @cached_property
    def _whole(self) -> LocalSearch:
        self._allowance = 0
        return LocalSearch(self._to_points(None))

    def nearest(self, rows: np.ndarray, k: int, among: np.ndarray) -> Found:
        self._allowance -= ROWS_A_CALL + len(among)
        if self._allowance <= 0 or not np.array_equal(rows, among):
            return self._whole.nearest(rows, k, among)
        places = np.arange(len(among))
        found, squared = LocalSearch(self._to_points(among)).nearest(places, k, places)
        return among[found], squared

    def points(self, rows: np.ndarray) -> Points:
        return self._whole.points(rows)

    def farthest(self, rows: np.ndarray, k: int, among: np.ndarray) -> Found:
        return self._whole.farthest(rows, k, among)

    def outvoted(
        self, rows: np.ndarray, k: int, among: np.ndarray, y: np.ndarray, rule: Rule
    ) -> np.ndarray:
        return self._whole.outvoted(rows, k, among, y, rule)

    def links(self, among: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._whole.links(among, y)
