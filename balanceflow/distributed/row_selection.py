"""Brings rows from any blocks together in any order, reading each block once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from distributed import Future

from balanceflow.distributed.blocks import (
    WORKING_COPIES,
    Job,
    Stored,
    bundles,
    cut,
    side_by_side,
    stacked,
)
from balanceflow.distributed.cluster import Cluster


def in_blocks(cluster: Cluster, stored: Stored, positions: np.ndarray) -> list[np.ndarray]:
    """The positions, cut into the blocks of a new table."""
    if not _ascending(positions):
        spans = cut(len(positions), stored.row_bytes, cluster.block_bytes)
        return [positions[span] for span in spans]
    # Along the old borders, so that rows stay on their worker unless their block has shrunk.
    borders = np.searchsorted(positions, stored.starts)
    runs = bundles((np.diff(borders) * stored.row_bytes).tolist(), cluster.block_bytes)
    return [positions[borders[run.start] : borders[run.stop]] for run in runs]


def picked(cluster: Cluster, stored: Stored, wanted: Sequence[np.ndarray]) -> Iterator[Job]:
    """For each array of positions, the job that gives a frame of those rows."""
    asked: dict[int, dict[int, np.ndarray]] = {}  # by source block, then by job
    plans = []
    for job, positions in enumerate(wanted):
        shares, order = _by_block(positions, stored.starts)
        plans.append((list(shares), order))
        for source, share in shares.items():
            asked.setdefault(source, {})[job] = share
    pieces: dict[tuple[int, int], Future] = {}
    for job, (sources, order) in enumerate(plans):
        rows = len(wanted[job])
        if len(sources) == 1 and list(asked.get(sources[0], ())) == [job] and order is None:
            pick = partial(_pick, _PackedRows(asked.pop(sources[0])[job]))
            yield Job(pick, rows, stored.blocks[sources[0]].tiles)
            continue
        for source in sources:
            if shares := asked.pop(source, {}):
                working = WORKING_COPIES * stored.row_bytes * sum(map(len, shares.values()))
                split = partial(_pick_each, [*map(_PackedRows, shares.values())])
                whole = cluster.submit("pick", split, *stored.blocks[source].tiles, working=working)
                futures = cluster.items(whole, len(shares))
                pieces.update(zip([(source, each) for each in shares], futures, strict=True))
        yield Job(partial(_join, order), rows, [pieces.pop((each, job)) for each in sources])


class _PackedRows:
    """Places in a block. The scheduler keeps them for the whole run, so they are packed."""

    def __init__(self, rows: np.ndarray) -> None:
        self._as_bits = 32 * len(rows) > rows.max(initial=0) and (rows[1:] > rows[:-1]).all()
        self._packed = np.packbits(np.bincount(rows) > 0) if self._as_bits else rows

    def unpacked(self) -> np.ndarray:
        return np.flatnonzero(np.unpackbits(self._packed)) if self._as_bits else self._packed


def _ascending(positions: np.ndarray) -> bool:
    return bool((positions[1:] >= positions[:-1]).all())


def _by_block(
    positions: np.ndarray, starts: np.ndarray
) -> tuple[dict[int, np.ndarray], np.ndarray | None]:
    """The places wanted in each block, and the order that turns those rows into `positions`."""
    order = None
    if not _ascending(positions):
        positions, order = np.unique(positions, return_inverse=True)
        order = order.astype(np.int32)
    shares = {
        block: (positions[first:end] - starts[block]).astype(np.int32)
        for block, (first, end) in enumerate(pairwise(np.searchsorted(positions, starts)))
        if end > first
    }
    return shares or {0: np.empty(0, np.int32)}, order


def _pick(rows: _PackedRows, *tiles: pd.DataFrame) -> pd.DataFrame:
    return _pick_each([rows], *tiles)[0]


def _pick_each(shares: list[_PackedRows], *tiles: pd.DataFrame) -> list[pd.DataFrame]:
    frame = side_by_side(*tiles)
    return [frame.take(rows.unpacked()).reset_index(drop=True) for rows in shares]


def _join(order: np.ndarray | None, *pieces: pd.DataFrame) -> pd.DataFrame:
    frame = stacked(*pieces)
    return frame if order is None else frame.take(order).reset_index(drop=True)
