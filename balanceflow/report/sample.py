"""A bounded sample of the rows before and after a sampler, and the plane to draw them on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from balanceflow.compare.encoding import Encoder
from balanceflow.runner.state import State
from balanceflow.table.columns import floats
from balanceflow.table.roles import Roles
from balanceflow.table.storage import Cells

MOST_POINTS = 3000
_FEWEST_OF_A_KIND = 100
_MOST_FEATURES = 500


@dataclass(frozen=True)
class RowSample:
    xy: np.ndarray
    y: np.ndarray
    """Indexes into `labels`."""
    labels: tuple[str, ...]
    is_new: np.ndarray
    is_removed: np.ndarray
    weight: np.ndarray
    """How many rows each stands for."""

    def where(self, mask: np.ndarray) -> RowSample:
        arrays = (self.is_new, self.is_removed, self.weight)
        return RowSample(self.xy[mask], self.y[mask], self.labels, *(x[mask] for x in arrays))


@dataclass(frozen=True)
class Change:
    """What one sampler did."""

    before: RowSample
    after: RowSample
    """With the rows that it removed."""
    added: int
    removed: int


class Plane:
    """The features themselves if they are at most two numbers, or two principal components."""

    def __init__(self, state: State) -> None:
        roles = _bounded(state.roles)
        rate = MOST_POINTS / len(state.train.rows)
        positions, _ = _sample(state.classes.codes, state.train.rows, rate)
        frame = state.train.cells.take(positions).frame()
        self._encoder = encoder = Encoder(frame, roles)
        self._axes = None
        if not encoder.levels and len(encoder.numbers) <= 2:
            self.names = [*encoder.numbers, "", ""][:2]
            return
        from sklearn.utils.extmath import randomized_svd

        matrix = encoder.matrix(frame)
        # Standardising leaves outliers far enough out to take a component for themselves.
        tamed = np.clip(matrix, -4, 4)
        self._centre = tamed.mean(axis=0)
        tamed -= self._centre
        _, sizes, self._axes = randomized_svd(tamed, 2, random_state=0)
        self.names = [
            f"principal component {number} ({size**2 / (tamed**2).sum():.0%} of variance)"
            for number, size in enumerate(sizes, start=1)
        ]

    def place(self, cells: Cells, positions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        frame: pd.DataFrame = cells.take(positions).frame()
        if self._axes is not None:
            return np.asarray((self._encoder.matrix(frame) - self._centre) @ self._axes.T)
        # An axis without a feature spreads the rows at random.
        xy = np.c_[_lot(rows[positions]), _lot(rows[positions], salt=1)]
        for axis, (name, (mean, _)) in enumerate(self._encoder.numbers.items()):
            values = floats(frame[name])
            xy[:, axis] = np.clip(np.where(np.isfinite(values), values, mean), -1e150, 1e150)
        return xy


def change_between(before: State, after: State, plane: Plane) -> Change:
    stays = np.zeros(after.ledger.total, bool)
    stays[after.train.rows] = True
    gone = ~stays[before.train.rows]
    fresh = np.flatnonzero(after.train.rows >= before.ledger.total)
    rate = MOST_POINTS / (len(gone) + len(fresh))
    labels = after.classes.labels

    def points(state: State, among: np.ndarray, removed: np.ndarray) -> RowSample:
        rows, y = state.train.rows, state.classes.ordered(labels).codes.astype(np.int64)
        is_new = rows >= state.ledger.loaded
        picked, weight = _sample((4 * y + 2 * is_new + removed)[among], rows[among], rate)
        at = among[picked]
        xy = plane.place(state.train.cells, at, rows) if len(at) else np.empty((0, 2))
        return RowSample(xy, y[at], labels, is_new[at], removed[at], weight)

    old = points(before, np.arange(len(gone)), gone)
    new = points(after, fresh, np.zeros(len(after.train.rows), bool))
    joined = {
        name: np.concatenate([getattr(old, name), getattr(new, name)])
        for name in ("xy", "y", "is_new", "is_removed", "weight")
    }
    untouched = replace(old, is_removed=np.zeros_like(old.is_removed))
    return Change(untouched, RowSample(labels=labels, **joined), len(fresh), int(gone.sum()))


def _sample(kind: np.ndarray, rows: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """A share `rate` of each kind, and more of a rare one; with the rows that each stands for."""
    sizes = np.bincount(kind)
    fewest = min(_FEWEST_OF_A_KIND, MOST_POINTS / max(int(np.count_nonzero(sizes)), 1))
    chance = np.maximum(rate, fewest / np.maximum(sizes, 1))
    picked = np.flatnonzero(_lot(rows) < chance[kind])
    return picked, sizes[kind[picked]] / np.bincount(kind[picked])[kind[picked]]


def _lot(rows: np.ndarray, salt: int = 0) -> np.ndarray:
    """A number in [0, 1) that a row keeps, so that each picture shows the same rows."""
    return np.asarray(pd.util.hash_array(2 * rows.astype(np.int64) + salt + 1) / 2.0**64)


def _bounded(roles: Roles) -> Roles:
    return roles.given(roles.features[_MOST_FEATURES:], "carried")
