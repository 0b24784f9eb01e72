"""Runs the pieces of a search on several threads, leaving the caller free to hear Ctrl-C."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np

from balanceflow.threads import jobs, limited_to

T = TypeVar("T")

_thread = threading.local()


def each(work: Callable[[T], None], pieces: Sequence[T], least: int = 2) -> None:
    """Call `work` on every piece, on threads if there are `least` pieces.

    The caller holds `one_native_thread`. After an error or Ctrl-C, `checkpoint` stops the others.
    """
    # Estimates may overflow or vanish: their error bounds allow for it.
    run = np.errstate(all="ignore")(work)

    def run_alone(piece: T) -> None:
        with limited_to(1):
            run(piece)

    threads = min(jobs(), len(pieces)) if len(pieces) >= least else 1
    if threads == 1:
        for piece in pieces:
            run(piece)
        return
    stop = threading.Event()
    pool = ThreadPoolExecutor(threads, initializer=lambda: setattr(_thread, "stop", stop))
    try:
        waiting = {pool.submit(run_alone, piece) for piece in pieces}
        while waiting:
            done, waiting = wait(waiting, timeout=0.2, return_when=FIRST_EXCEPTION)
            for future in done:
                future.result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def checkpoint() -> None:
    if (stop := getattr(_thread, "stop", None)) and stop.is_set():
        raise CancelledError


def spans(count: int, most: int) -> list[slice]:
    """Cut `count` items into the fewest equal slices of at most `most`."""
    parts = -(-count // max(1, most))
    return [slice(count * i // parts, count * (i + 1) // parts) for i in range(parts)]
