"""Where an alignment's tasks run, and how their progress is shown."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from foldreg.executors import Executor, Track

Progress = Callable[[str], Track]
"""Given a stage's title, wraps that stage's work."""


@dataclass(frozen=True)
class Work:
    executor: Executor
    progress: Progress | None = None

    def each[Item, Result](
        self,
        title: str,
        function: Callable[..., Result],
        items: Sequence[Item],
        arguments: Callable[[Item], Iterable[Any]],
    ) -> Iterator[tuple[Item, Result]]:
        """Each item with `function(*arguments(item))`, in the order in which they finish."""
        return self.executor.each(function, items, arguments, self.progress(title) if self.progress and items else iter)
