"""Runs independent jobs that share one large argument, such as the folds of a comparison."""

from __future__ import annotations

import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import cloudpickle

from balanceflow.distributed.cluster import Cluster

_WORKING_COPIES = 4
_JOBS_A_THREAD = 8  # some take far longer than others


class _Shared:
    """Moves between workers as bytes, and is unpickled once on each."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled, self._lock = pickled, threading.Lock()
        self._opened: list[Any] = []

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return _Shared, (self._pickled,)

    def __sizeof__(self) -> int:
        return 2 * len(self._pickled)

    def value(self) -> Any:
        with self._lock:
            self._opened = self._opened or [pickle.loads(self._pickled)]
        return self._opened[0]


def spread(
    cluster: Cluster, function: Callable[[Any, Any], Any], shared: Any, items: Iterable[Any]
) -> Iterator[Any]:
    pickled = cloudpickle.dumps(shared)
    working = _WORKING_COPIES * len(pickled)
    cluster.require_task_room(
        working, "Each fold holds the whole table, which", "Use larger workers, or fewer rows."
    )
    held = cluster.submit("share", partial(_Shared, pickled))
    del pickled
    tasks = (
        cluster.submit("job", partial(_call, function, x), held, working=working) for x in items
    )
    yield from cluster.results(tasks, ahead=_JOBS_A_THREAD)


def _call(function: Callable[[Any, Any], Any], item: Any, shared: _Shared) -> Any:
    return function(shared.value(), item)
