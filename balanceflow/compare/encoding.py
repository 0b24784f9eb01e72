"""Turns features into a model's matrix, knowing only the rows that it was fitted to."""

from __future__ import annotations

import numpy as np
import pandas as pd

from balanceflow import memory
from balanceflow.table.profile import profile_of
from balanceflow.table.roles import Roles
from balanceflow.table.storage import LocalCells

_MOST_FLAGS = 64
_MOST_CODES = 250  # boosting takes at most 255
_FARTHEST = 1e6


class Encoder:
    """Columns that do not vary are left out, and a column's rarest and unseen levels are one."""

    def __init__(self, frame: pd.DataFrame, roles: Roles) -> None:
        features = profile_of(LocalCells(frame), roles, raw=False)
        self.numbers, self.categories = features.numbers, {}
        self._incomplete = [
            index
            for index, (name, each) in enumerate(self.numbers.items())
            if not np.isfinite(each.read(frame[name])).all()
        ]
        self._common = {}
        for name, levels in features.categories.items():
            codes, counts = np.unique(levels.codes(frame[name]), return_counts=True)
            if len(codes) > 1:
                commonest = np.argsort(-counts, kind="stable")[:_MOST_CODES]
                self.categories[name], self._common[name] = levels, pd.Index(codes[commonest])

    def dense(self, frame: pd.DataFrame) -> np.ndarray:
        """Standardised numbers with the mean and a flag for missing values, then one-hot levels."""
        widths = [min(len(common), _MOST_FLAGS) for common in self._common.values()]
        matrix = _zeros(len(frame), len(self.numbers) + len(self._incomplete) + sum(widths))
        native = self.native(frame)
        numbers, ranks = native[:, : len(self.numbers)], native[:, self.code_columns].T
        flags = [rank[:, None] == np.arange(n) for rank, n in zip(ranks, widths, strict=True)]
        missing = np.isnan(numbers[:, self._incomplete])
        blocks = [np.nan_to_num(numbers, copy=False), missing, *flags]
        return np.concatenate(blocks, axis=1, out=matrix) if self.numbers or flags else matrix

    def native(self, frame: pd.DataFrame) -> np.ndarray:
        """Standardised numbers, NaN where missing, then each level's rank by frequency."""
        matrix = _zeros(len(frame), len(self.numbers) + len(self.categories))
        for index, (name, number) in enumerate(self.numbers.items()):
            values = number.read(frame[name])
            with np.errstate(over="ignore"):
                scaled = np.clip((values - number.mean) / number.spread, -_FARTHEST, _FARTHEST)
            matrix[:, index] = np.where(np.isfinite(values), scaled, np.nan)
        for index, (name, common) in zip(self.code_columns, self._common.items(), strict=True):
            rank = common.get_indexer(self.categories[name].codes(frame[name]))
            matrix[:, index] = np.where(rank < 0, len(common), rank)
        return matrix

    @property
    def code_columns(self) -> list[int]:
        return list(range(len(self.numbers), len(self.numbers) + len(self.categories)))


def _zeros(rows: int, columns: int) -> np.ndarray:
    memory.require(
        16 * rows * columns,
        f"A model's matrix of {rows:,} rows and {columns:,} columns",
        "`select` fewer columns, or set `compare: {models: [boosting]}`.",
    )
    return np.zeros((rows, max(columns, 1)), order="F")
