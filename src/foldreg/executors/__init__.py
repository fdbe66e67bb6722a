"""Where long jobs run: in this process by default, or on the workers of a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from foldreg.errors import check_whole, require_extra
from foldreg.executors.local import Executor, ThreadExecutor, Track
from foldreg.executors.threads import usable_cores

__all__ = ["Executor", "Track", "open_executor"]


@contextmanager
def open_executor(scheduler: str | None = None, workers: int | None = None) -> Iterator[Executor]:
    """The cluster at the address `scheduler`, or else `workers` threads here: one for each core by default.

    Work that has not begun when the block ends is dropped.
    """
    if workers is not None:
        check_whole("workers", workers, 1)
    executor: Executor
    if scheduler is not None:
        require_extra("distributed", "cluster")
        from foldreg.executors.cluster import ClusterExecutor

        executor = ClusterExecutor(scheduler)
    else:
        threads = workers or usable_cores()
        executor = Executor() if threads == 1 else ThreadExecutor(threads)
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)
