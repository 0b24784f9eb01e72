"""How many cores the running work may use."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)
_unfinished: set[Future] = set()


def jobs() -> int:
    """The limit in force, or else every core that this process is allowed."""
    import joblib

    return _jobs.get() or int(joblib.cpu_count())


@contextmanager
def limited_to(count: int | None) -> Iterator[None]:
    token = _jobs.set(count)
    try:
        yield
    finally:
        _jobs.reset(token)


def interruptible(work: Callable[[], T]) -> T:
    """Run a long native call beside the main thread, which alone can hear Ctrl-C."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    _unfinished.add(outcome)
    while not wait([outcome], timeout=0.2).done:
        pass
    _unfinished.remove(outcome)
    return outcome.result()


def is_work_abandoned() -> bool:
    """Whether an interrupted native call is still running."""
    return not all(outcome.done() for outcome in list(_unfinished))
