"""Lets a task reuse the memory that it frees.

Dask sets MALLOC_TRIM_THRESHOLD_ for its workers, so that spilling returns memory to the system.
glibc then maps fresh pages for every array above 128 kB, which doubles the time of a search and
makes hashing seven times slower. Dask has no way to change it for one task.
"""

from __future__ import annotations

import ctypes
import os
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h
_REUSED = 32 * 2**20

_lock = threading.Lock()
_users = 0


@contextmanager
def reusing_memory() -> Iterator[None]:
    """For tasks with small results. Dask's setting is back once the last of them has ended."""
    global _users
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim.isdigit() or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    with _lock:
        _users += 1
        libc.mallopt(_TRIM_THRESHOLD, 2 * _REUSED)
        libc.mallopt(_MMAP_THRESHOLD, _REUSED)
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                libc.mallopt(_TRIM_THRESHOLD, int(trim))
                libc.mallopt(_MMAP_THRESHOLD, int(os.environ.get("MALLOC_MMAP_THRESHOLD_", 2**17)))
                libc.malloc_trim(0)


def reusing_memory_in(function: Callable[[Any], T], argument: Any) -> T:
    with reusing_memory():
        return function(argument)
