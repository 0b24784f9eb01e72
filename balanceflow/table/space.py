"""The training rows as points: measured only when, and as far as, a sampler asks."""

from __future__ import annotations

import copy
from functools import cached_property, partial

import numpy as np
import pandas as pd

from balanceflow.errors import DataError
from balanceflow.names import listing
from balanceflow.neighbors import Search
from balanceflow.table.cells import Cells, Edit
from balanceflow.table.features import Features, describe_features, side_by_side
from balanceflow.table.roles import Roles
from balanceflow.table.value_difference import value_difference


class Yardstick:
    """The features as the real training rows had them, shared by consecutive samplers."""

    def __init__(
        self,
        real_rows: Cells,
        roles: Roles,
        raw: bool,
        editable: bool = True,
        edits: tuple[Edit, ...] = (),
    ) -> None:
        self._real_rows: Cells | None = real_rows
        self.roles = roles
        self._raw = raw
        self._editable = editable
        self._edits = edits

    def edited(self, edit: Edit, roles: Roles) -> Yardstick | None:
        """For the same real rows after a columns or learned step, if they are still held."""
        if self._real_rows is None or not self._editable:
            return None
        return Yardstick(self._real_rows, roles, self._raw, edits=(*self._edits, edit))

    @cached_property
    def features(self) -> Features:
        assert self._real_rows is not None
        if not self.roles.features:
            carried = listing(f"{name} ({why})" for name, why in self.roles.carried.items())
            raise DataError(
                "This sampler measures distances, and the table has no feature columns."
                + (f" It carries {carried}." if carried else ""),
                "Declare a column's type under `types` to make it a feature, "
                "or use `random_over` or `random_under`.",
            )
        rows = self._real_rows
        for edit in self._edits:
            rows = rows.map(edit)
        features = describe_features(rows, self.roles, self._raw)
        self._real_rows, self._edits = (rows if self._editable else None), ()
        return features


class Space:
    def __init__(self, cells: Cells, y: np.ndarray, yardstick: Yardstick) -> None:
        self._cells = cells
        self._y = y
        self._yardstick = yardstick
        self.roles = yardstick.roles

    @property
    def features(self) -> Features:
        return self._yardstick.features

    @cached_property
    def search(self) -> Search:
        return self._cells.search(self.features.points)

    @cached_property
    def value_search(self) -> Search:
        return self._cells.search(value_difference(self._cells, self.features, self._y))

    def frame(self, rows: np.ndarray) -> pd.DataFrame:
        frame = self._cells.take(rows).frame()
        for name, type in self.roles.types.items():
            if type == "other" and frame[name].dtype == object:  # lists can be changed in place
                frame[name] = frame[name].map(copy.deepcopy)
        return frame

    def numbers(self, rows: np.ndarray) -> np.ndarray:
        measure = partial(_blended_numbers, features=self.features)
        return np.vstack(self._cells.take(rows).collect(measure))


def _blended_numbers(frame: pd.DataFrame, features: Features) -> np.ndarray:
    columns = [each.filled(frame[name]) + each.offset for name, each in features.blended.items()]
    return side_by_side(columns, len(frame), np.float64)
