"""Finds the columns of training among those of new rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from balanceflow.apply.usage import usage_of
from balanceflow.errors import DataError
from balanceflow.names import listing, match_column


class TrainedColumns:
    """By the names that they had when loaded."""

    def __init__(self, fitted: Mapping[str, Any]) -> None:
        self.usage = usage = usage_of(fitted)
        self.all = list(fitted["dtypes"])
        self.target = str(usage.sources.get(fitted["target"], fitted["target"]))
        self.used = {*usage.sources.values(), *usage.opaque}
        read = {usage.sources.get(name) for name in fitted["features"]} | usage.opaque
        self.needed = [name for name in self.all if name in read and name != self.target]

    def among(self, own: Sequence[str]) -> dict[str, str]:
        """From each name in `own` that training had to its spelling there."""
        spare = sorted({*own} - {*self.all})
        found = {name: name if name in own else match_column(name, spare) for name in self.all}
        spellings = list(found.values())
        return {x: name for name, x in found.items() if x is not None and spellings.count(x) == 1}

    def absent_from(self, own: Sequence[str]) -> list[str]:
        found = {*self.among(own).values()}
        return [name for name in self.needed if name not in found]

    def lacking(self, table: str, own: Sequence[str]) -> DataError:
        absent = self.absent_from(own)
        noun = "column" if len(absent) == 1 else "columns"
        return DataError(
            f"{table} lacks the {noun} {listing(absent)}, which the recipe uses.",
            f"Add the {noun}, with empty cells where nothing is known. It has {listing(own)}.",
        )
