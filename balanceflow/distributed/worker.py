"""What surrounds every task on a worker: the checks, one thread, and room in memory."""

from __future__ import annotations

import asyncio
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from distributed import Worker, get_worker
from distributed.utils import sync

from balanceflow import memory, threads
from balanceflow.distributed.compatibility import Environment, require_same
from balanceflow.errors import ClusterError

USABLE = 0.7
"""The share of its memory limit above which Dask starts to rescue a worker."""

_turn = threading.Condition()
_reserved = 0


def perform(environment: Environment, function: bytes, working: int, *needs: Any) -> Any:
    """`function` is unpickled only after the checks, which explain most reasons why that fails."""
    worker = get_worker()
    require_same(environment, worker.address)
    limit = worker.memory_manager.memory_limit
    # Dask already runs a task on each of the worker's cores.
    with threads.limited_to(1), memory.limited_to(limit), _room(worker, working):
        try:
            return pickle.loads(function)(*needs)
        except ModuleNotFoundError as error:
            raise ClusterError(
                f"The worker at {worker.address} lacks the module {error.name!r}.",
                "Install it on every worker.",
            ) from error
        except SystemExit as error:  # it would end the worker, and then each one that tried again
            raise RuntimeError(f"a call of exit({error})") from error
        finally:
            pa.default_memory_pool().release_unused()


@contextmanager
def _room(worker: Worker, size: int) -> Iterator[None]:
    """Waits until `size` bytes can be had beside the other tasks, and spills cells to free them.

    Dask spills only once memory is short, which is too late for a task that fills it at once:
    the worker then passes the mark at which Dask pauses it. No public call spills on demand, so
    this uses `fast` and `evict`, as Dask does with any store that has them.
    """
    global _reserved
    usable = USABLE * (worker.memory_manager.memory_limit or float("inf"))
    with _turn:
        _turn.wait_for(lambda: not _reserved or _reserved + size <= usable / 2)
        _reserved += size
    try:
        if worker.monitor.get_process_memory() + _reserved > usable:
            sync(worker.loop, _spill, worker, usable - _reserved)
        yield
    finally:
        with _turn:
            _reserved -= size
            _turn.notify_all()


async def _spill(worker: Worker, until: float) -> None:
    data: Any = worker.data
    while getattr(data, "fast", None) and worker.monitor.get_process_memory() > until:
        if data.evict() == -1:
            return
        await asyncio.sleep(0)
