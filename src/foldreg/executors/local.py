"""The executors' interface, and the two that work in this process."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from itertools import islice
from typing import Any

Track = Callable[[Sequence[Any]], Iterable[Any]]
"""Wraps the work that is left, to show progress."""


class Executor(futures.Executor):
    """Does each task at once in the calling thread, with nothing else running.

    Subclasses work elsewhere, so a task takes all that it needs as arguments and never opens the caller's files.
    """

    def backlog(self) -> int:
        """How many tasks to have under way: enough to keep every worker busy."""
        return 1

    def share(self, value: Any) -> Any:
        """A stand-in for a value that many tasks take as an argument, so that it travels once.

        It must be an argument itself, not part of one. Workers keep their copies as long as the stand-in is held.
        """
        return value

    def submit[Result](
        self, function: Callable[..., Result], /, *arguments: Any, **keywords: Any
    ) -> futures.Future[Result]:
        future: futures.Future[Result] = futures.Future()
        try:
            future.set_result(function(*arguments, **keywords))
        except Exception as error:
            future.set_exception(error)
        return future

    def each[Item, Result](
        self,
        function: Callable[..., Result],
        items: Sequence[Item],
        arguments: Callable[[Item], Iterable[Any]],
        track: Track = iter,
    ) -> Iterator[tuple[Item, Result]]:
        """Yield each item with `function(*arguments(item))`, in the order in which they finish.

        `arguments` runs here, shortly before its task is due, so it may read files without all of them being in memory.
        """
        waiting = iter(items)
        running: dict[futures.Future[Result], Item] = {}
        for _ in track(items):
            for item in islice(waiting, max(0, self.backlog() - len(running))):
                running[self.submit(function, *arguments(item))] = item
            finished = futures.wait(running, return_when=futures.FIRST_COMPLETED).done
            future = next(future for future in running if future in finished)
            yield running.pop(future), self._result(future)

    def _result[Result](self, future: futures.Future[Result]) -> Result:
        return future.result()


class ThreadExecutor(futures.ThreadPoolExecutor, Executor):
    """Threads suffice, since the kernels and the networks release the GIL."""

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self._backlog = 2 * threads

    def backlog(self) -> int:
        return self._backlog
