"""How cells lie on the workers: in blocks of consecutive rows, each cut into tiles of columns.

Dask holds, moves and spills each tile on its own, so work on one column touches no other.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from distributed import Future

from balanceflow.distributed.cluster import Cluster

T = TypeVar("T")

TILE_BYTES = 1_500_000
WORKING_COPIES = 3


class Block(NamedTuple):
    rows: int
    tiles: list[Future]


class Job(NamedTuple):
    """`make(*needs)` gives a frame of `rows` rows."""

    make: Callable[..., pd.DataFrame]
    rows: int
    needs: Sequence[Future] = ()
    working: float = 0


@dataclass(frozen=True)
class Stored:
    blocks: Sequence[Block]
    """At least one."""
    empty: pd.DataFrame = field(repr=False)
    widths: np.ndarray
    """The bytes that a row takes in each column."""

    @cached_property
    def starts(self) -> np.ndarray:
        """The position of each block's first row, and lastly the number of rows."""
        return np.cumsum([0, *(block.rows for block in self.blocks)])

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    @property
    def row_bytes(self) -> float:
        return float(self.widths.sum())

    def tiles_with(self, name: str) -> tuple[Future, ...]:
        """From each block, the tile that holds this column."""
        column, columns = self.empty.columns.get_loc(name), self.empty.shape[1]
        return tuple(block.tiles[column * len(block.tiles) // columns] for block in self.blocks)

    def followed_by(self, other: Stored) -> Stored:
        widths = np.average([self.widths, other.widths], axis=0, weights=[self.rows, other.rows])
        return Stored([*self.blocks, *other.blocks], self.empty, widths)


def store(cluster: Cluster, title: str, jobs: Iterable[Job], like: Shape, total: int) -> Stored:
    """Runs the jobs, and keeps their rows on the workers, in order."""
    blocks: list[Block] = []

    def started() -> Iterator[Future]:
        for job in jobs:
            size = job.rows * like.row_bytes
            spans = cut(job.rows, like.row_bytes, 1.5 * cluster.block_bytes)
            strips = max(1, min(like.columns, int(size / len(spans) / TILE_BYTES)))
            whole = cluster.submit(
                title.lower(),
                partial(_tiled, job.make, spans, strips),
                *job.needs,
                working=job.working or WORKING_COPIES * size,
            )
            about, *tiles = cluster.items(whole, 1 + len(spans) * strips)
            for index, span in enumerate(spans):
                blocks.append(Block(span.stop - span.start, tiles[index * strips :][:strips]))
            yield about

    empties, sizes = zip(*cluster.results(started(), title, total), strict=True)
    for empty in empties[1:]:
        _require_alike(empties[0], empty)
    widths = np.sum(sizes, axis=0) / max(1, sum(block.rows for block in blocks))
    return Stored(blocks, empties[0], widths)


def each_block(
    cluster: Cluster, stored: Stored, title: str, functions: Iterable[Callable[[pd.DataFrame], T]]
) -> Iterator[T]:
    """Applies the first function to the first block, and so on, and yields the results in order."""
    tasks = (
        cluster.submit(
            title.lower(),
            partial(then, function, side_by_side),
            *block.tiles,
            working=WORKING_COPIES * block.rows * stored.row_bytes,
        )
        for function, block in zip(functions, stored.blocks, strict=False)
    )
    return cluster.results(tasks, title, len(stored.blocks))


class Shape(NamedTuple):
    """What is expected of some rows, which decides only how they are cut."""

    columns: int
    row_bytes: float

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Shape:
        sample = frame.iloc[:: max(1, len(frame) // 1000)]
        return cls(
            frame.shape[1], sample.memory_usage(index=False, deep=True).sum() / max(1, len(sample))
        )


def cut(rows: int, row_bytes: float, most: float) -> list[slice]:
    """Even stretches of at most about `most` bytes; at least one."""
    count = max(1, min(rows, math.ceil(rows * row_bytes / most)))
    return [slice(*ends) for ends in pairwise(rows * each // count for each in range(count + 1))]


def bundles(sizes: Sequence[float], most: float) -> list[range]:
    """Runs of consecutive indexes whose sizes add up to no more than `most`, or single ones."""
    firsts, filled = [0], 0.0
    for index, size in enumerate(sizes):
        if filled and size and filled + size > most:
            firsts.append(index)
            filled = 0
        filled += size
    return [range(*ends) for ends in pairwise([*firsts, len(sizes)])]


def then(second: Callable[[Any], T], first: Callable[..., Any], *arguments: Any) -> T:
    return second(first(*arguments))


def side_by_side(*tiles: pd.DataFrame) -> pd.DataFrame:
    return tiles[0].copy(deep=False) if len(tiles) == 1 else pd.concat(tiles, axis=1)


def stacked(*pieces: Any) -> Any:
    """Frames, or series, one below the other."""
    if len(pieces) == 1:
        return pieces[0].reset_index(drop=True)
    return pd.concat(pieces, ignore_index=True)


def _tiled(
    make: Callable[..., pd.DataFrame], spans: Sequence[slice], strips: int, *needs: Any
) -> list[Any]:
    frame = make(*needs)
    # The inverse of `Stored.tiles_with`.
    firsts = [math.ceil(strip * frame.shape[1] / strips) for strip in range(strips + 1)]
    # Copies, so that no tile keeps the others' memory alive.
    tiles = [
        frame.iloc[span, first:end].copy().reset_index(drop=True)
        for span in spans
        for first, end in pairwise(firsts)
    ]
    sizes = frame.memory_usage(index=False, deep=True).to_numpy()
    return [(frame.take([]).reset_index(drop=True), sizes), *tiles]


def _require_alike(first: pd.DataFrame, other: pd.DataFrame) -> None:
    if not first.columns.equals(other.columns):
        raise ValueError("the columns that `apply` returns may not depend on the rows' values")
    for name, one, another in zip(first.columns, first.dtypes, other.dtypes, strict=True):
        if one != another:
            raise ValueError(
                f"`apply` made {name!r} {one} in some rows and {another} in others; "
                "its dtypes may not depend on the rows' values"
            )
