"""The engine that keeps a run's cells on a cluster."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from balanceflow import memory
from balanceflow.distributed.blocks import Job, Shape, cut, stacked, store
from balanceflow.distributed.cells import ClusterCells
from balanceflow.distributed.cluster import GATHER_FIX, Cluster
from balanceflow.distributed.loading import read_on_workers
from balanceflow.io.options import ReadOptions
from balanceflow.table.cells import Cells
from balanceflow.table.engine import Engine, Origin, origin_of
from balanceflow.table.ledger import Lines

_DECISION_BYTES = 64
_GATHERED_COPIES = 4


class ClusterEngine(Engine):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def read(self, options: ReadOptions, folder: Path, target: str) -> Origin:
        if options.query:
            return super().read(options, folder, target)
        stored, loaded = read_on_workers(self._cluster, options, folder, target)
        return origin_of(ClusterCells(self._cluster, stored), loaded)

    def hold(self, frame: pd.DataFrame) -> Cells:
        return self._sent(len(frame), Shape.of(frame), lambda x: partial(stacked, frame.iloc[x]))

    def hold_provenance(self, lines: Lines) -> Cells:
        like = Shape.of(lines.take(slice(0, 1)).frame())
        return self._sent(len(lines), like, lambda span: lines.take(span).frame)

    def require_room(self, cells: Cells, rows: int) -> None:
        fix = "Ask for fewer rows."
        cells.require_room(int(rows * cells.row_bytes()), f"A table of {rows:,} rows", fix)
        memory.require(rows * _DECISION_BYTES, f"Keeping track of {rows:,} rows", fix)

    def require_gathering(self, cells: Cells, features: int) -> None:
        memory.require(
            len(cells) * (_GATHERED_COPIES * 8 * features + _DECISION_BYTES),
            f"This sampler works on all {len(cells):,} rows on this machine, which",
            GATHER_FIX,
        )

    def _sent(
        self, rows: int, like: Shape, maker: Callable[[slice], Callable[[], pd.DataFrame]]
    ) -> Cells:
        spans = cut(rows, like.row_bytes, self._cluster.block_bytes)
        jobs = (Job(maker(span), span.stop - span.start) for span in spans)
        return ClusterCells(self._cluster, store(self._cluster, "Sending", jobs, like, len(spans)))
