"""The questions that samplers ask about neighbours, wherever the rows are held."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np

from balanceflow.neighbors.points import Points
from balanceflow.neighbors.top_k import Found

Rule = Literal["all", "majority"]


class Search(ABC):
    """Exact searches over one table.

    `rows` and `among` are table positions. `among` is ascending and has no repeats, `rows` need not
    be in it, and it holds at least `k` other rows. `y` gives a class code for every row of the
    table. A subclass supplies `points`, `nearest` and `farthest`; the rest follows from them.
    """

    @abstractmethod
    def points(self, rows: np.ndarray) -> Points: ...

    @abstractmethod
    def nearest(
        self, rows: np.ndarray, k: int, among: np.ndarray, bound: np.ndarray | None = None
    ) -> Found:
        """Positions and squared distances of each row's k nearest, nearest first.

        Places past a row's `bound`, a squared distance, hold -1 and infinity.
        """

    @abstractmethod
    def farthest(self, rows: np.ndarray, k: int, among: np.ndarray) -> Found:
        """Positions and squared distances of each row's k farthest, farthest first."""

    def neighbors(self, rows: np.ndarray, k: int, among: np.ndarray) -> np.ndarray:
        """The positions alone, which may need less measuring."""
        return self.nearest(rows, k, among)[0]

    def outvoted(
        self, rows: np.ndarray, k: int, among: np.ndarray, y: np.ndarray, rule: Rule
    ) -> np.ndarray:
        """Whether each row's k nearest disagree with its class.

        Under "all", one neighbour of another class is enough. Under "majority", their commonest
        class (ties to the lowest code) must be another.
        """
        return disagree(y[self.neighbors(rows, k, among)], y[rows], rule)

    def links(self, among: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Tomek links: pairs of different classes that are each other's nearest, in order."""
        if len(among) < 2:
            return np.empty((0, 2), np.int64)
        # Every link has an end outside any one class, so the largest need not be searched from.
        # Of equal classes that is the first: the others hold blended rows, which are cheap.
        ends = among[y[among] != np.bincount(y[among]).argmax()]
        found, squared = self.nearest(ends, 1, among)
        across = y[ends] != y[found[:, 0]]
        ends, others = ends[across], found[across, 0]
        mutual = self.nearest(others, 1, among, squared[across, 0])[0][:, 0] == ends
        return np.unique(np.sort(np.column_stack([ends, others])[mutual], axis=1), axis=0)


def commonest(votes: np.ndarray) -> np.ndarray:
    """The commonest value in each row, ties to the lowest."""
    if votes.shape[1] == 1:
        return votes[:, 0]
    ordered = np.sort(votes, axis=1)
    run = np.ones(ordered.shape, np.int32)
    for place in range(1, ordered.shape[1]):
        run[:, place] += run[:, place - 1] * (ordered[:, place] == ordered[:, place - 1])
    return ordered[np.arange(len(ordered)), run.argmax(axis=1)]


def disagree(votes: np.ndarray, own: np.ndarray, rule: Rule) -> np.ndarray:
    return (votes != own[:, None]).any(axis=1) if rule == "all" else commonest(votes) != own


def places(rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Where each row stands in the ascending `among`, or -1."""
    if not len(among):
        return np.full(len(rows), -1)
    at = np.minimum(np.searchsorted(among, rows), len(among) - 1)
    return np.where(among[at] == rows, at, -1)
