"""Spreading work over threads. How it is split never depends on their number, so neither does any result."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

Mapper = Callable[..., Iterable[Any]]
"""`map`, or a thread pool's."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def thread_mapper(threads: int) -> Iterator[Mapper]:
    """The pool ends with the call, which leaves nothing behind for a fork to break."""
    if threads == 1:
        yield map
        return
    with ThreadPoolExecutor(threads) as pool:
        yield pool.map
