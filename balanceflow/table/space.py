"""The training rows as points: measured only when, and as far as, a sampler asks."""

from __future__ import annotations

import copy
from functools import cached_property, partial

import numpy as np
import pandas as pd

from balanceflow.errors import DataError
from balanceflow.names import listing
from balanceflow.neighbors import Search
from balanceflow.table.profile import Profile, profile_of, side_by_side
from balanceflow.table.roles import Roles
from balanceflow.table.storage import Cells, Edit
from balanceflow.table.value_difference import value_difference


class RealRows:
    """The real training rows, held until a sampler asks for their profile."""

    def __init__(
        self,
        cells: Cells,
        roles: Roles,
        raw: bool,
        editable: bool = True,
        edits: tuple[Edit, ...] = (),
    ) -> None:
        self._cells: Cells | None = cells
        self.roles = roles
        self._raw = raw
        self._editable = editable
        self._edits = edits

    def edited(self, edit: Edit, roles: Roles) -> RealRows | None:
        """For the same real rows after a columns or learned step, if they are still held."""
        if self._cells is None or not self._editable:
            return None
        return RealRows(self._cells, roles, self._raw, edits=(*self._edits, edit))

    @cached_property
    def profile(self) -> Profile:
        assert self._cells is not None
        if not self.roles.features:
            carried = listing(f"{name} ({why})" for name, why in self.roles.carried.items())
            raise DataError(
                "This sampler measures distances, and the table has no feature columns."
                + (f" It carries {carried}." if carried else ""),
                "Declare a column's type under `types` to make it a feature, "
                "or use `random_over` or `random_under`.",
            )
        rows = self._cells
        for edit in self._edits:
            rows = rows.map(edit)
        profile = profile_of(rows, self.roles, self._raw)
        self._cells, self._edits = (rows if self._editable else None), ()
        return profile


class Space:
    def __init__(self, cells: Cells, y: np.ndarray, real_rows: RealRows) -> None:
        self._cells = cells
        self._y = y
        self._real_rows = real_rows
        self.roles = real_rows.roles

    @property
    def profile(self) -> Profile:
        return self._real_rows.profile

    @cached_property
    def search(self) -> Search:
        return self._cells.search(self.profile.points)

    @cached_property
    def value_search(self) -> Search:
        return self._cells.search(value_difference(self._cells, self.profile, self._y))

    def frame(self, rows: np.ndarray) -> pd.DataFrame:
        frame = self._cells.take(rows).frame()
        for name, type in self.roles.types.items():
            if type == "other" and frame[name].dtype == object:  # lists can be changed in place
                frame[name] = frame[name].map(copy.deepcopy)
        return frame

    def numbers(self, rows: np.ndarray) -> np.ndarray:
        measure = partial(_blended_numbers, profile=self.profile)
        return np.vstack(self._cells.take(rows).collect(measure))


def _blended_numbers(frame: pd.DataFrame, profile: Profile) -> np.ndarray:
    columns = [each.filled(frame[name]) + each.offset for name, each in profile.blended.items()]
    return side_by_side(columns, len(frame), np.float64)
