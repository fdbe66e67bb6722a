"""Spreading work over threads. How it is split never depends on their number, so neither does any result."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

Mapper = Callable[..., Iterable[Any]]
"""`map`, or one that shares the calls with other threads. Those start at once, and a call may itself use the mapper."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def thread_mapper(threads: int) -> Iterator[Mapper]:
    """The pool ends with the call, which leaves nothing behind for a fork to break."""
    if threads == 1:
        yield map
        return
    pool = ThreadPoolExecutor(threads - 1)

    def mapper(function: Callable[..., Any], *columns: Iterable[Any]) -> Iterator[Any]:
        calls = [partial(function, *arguments) for arguments in zip(*columns, strict=False)]
        return _results(calls, [pool.submit(call) for call in calls])

    try:
        yield mapper
    finally:
        pool.shutdown(cancel_futures=True)


def together(mapper: Mapper, *calls: Callable[[], Any]) -> list[Any]:
    """The results of different calls."""
    return list(mapper(operator.call, calls))


def shares_of(count: int, fewest: int) -> list[slice]:
    """Up to four equal runs of `count` rows, each of at least `fewest` if there are several."""
    number = 4 if count >= 8 * fewest else 2 if count >= 2 * fewest else 1
    return [slice(count * share // number, count * (share + 1) // number) for share in range(number)]


def _results(calls: Sequence[Callable[[], Any]], futures: list[Future[Any]]) -> Iterator[Any]:
    """In place of waiting, the caller makes the calls that no thread has begun. So nested use cannot deadlock."""
    untried = iter(range(len(calls)))
    for index in range(len(calls)):
        while not futures[index].done() and (other := next(untried, None)) is not None:
            if futures[other].cancel():
                futures[other] = Future()
                try:
                    futures[other].set_result(calls[other]())
                except Exception as error:  # raised in its turn, so that the same input always gives the same error
                    futures[other].set_exception(error)
        yield futures[index].result()
