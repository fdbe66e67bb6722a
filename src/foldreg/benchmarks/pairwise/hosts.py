"""Running a method on pairs in child processes, each of which prepares a view once and keeps it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from operator import delitem
from typing import Any, NamedTuple

from foldreg.benchmarks.pairwise.isolation import ChildFailedError, ChildProcess, Reply
from foldreg.benchmarks.views import SensorView
from foldreg.errors import InputError

VIEWS_KEPT = 24

NamedView = tuple[str, SensorView]


class Outcome(NamedTuple):
    """Times are for preparing the source, for preparing the target, and for the pair itself."""

    value: Any
    failure: str | None
    cpu_seconds: list[float]
    wall_seconds: list[float]


class HostPool:
    """A child process for each thread that calls. A copy sent to a worker starts its own.

    Args:
        load: gives the function that prepares a view, and the one that is then called with two prepared views.
        seconds: the limit on each call.
        warm_up_seconds: the limit on an untimed first try in each process, which may compile; None for no such try.
    """

    def __init__(
        self, name: str, load: Callable[[], Any], seconds: float | None = None, warm_up_seconds: float | None = None
    ) -> None:
        self.name, self.load, self.seconds, self.warm_up_seconds = name, load, seconds, warm_up_seconds
        self._lock, self._closed, self._hosts = threading.Lock(), False, dict[int, _Host]()

    def __reduce__(self) -> tuple[Any, ...]:
        return HostPool, (self.name, self.load, self.seconds, self.warm_up_seconds)

    def run(self, source: NamedView, target: NamedView, *arguments: Any) -> Outcome:
        with self._lock:
            if self._closed:
                raise RuntimeError("the run has ended")
            host = self._hosts.get(thread := threading.get_ident())
            if host is None or not host.child.alive:
                host = self._hosts[thread] = _Host()
        return host.run(self, source, target, arguments)

    def close(self) -> None:
        """End every process, even in the middle of a call."""
        with self._lock:
            self._closed = True
            for host in self._hosts.values():
                host.child.close()


class _Host:
    def __init__(self) -> None:
        self.child, self._loaded = ChildProcess(), False
        self._kept: dict[str, Reply] = {}  # what preparing each view cost, the last used last

    def run(self, pool: HostPool, source: NamedView, target: NamedView, arguments: tuple[Any, ...]) -> Outcome:
        if not self._loaded:
            try:
                self.child.ask(_load, pool.load)
            except ChildFailedError as failure:
                raise InputError(f"{pool.name}: cannot be loaded by a worker: {failure}") from failure
            self._loaded = True
            if pool.warm_up_seconds:
                outcome = self._try(source, target, arguments, pool.warm_up_seconds)
                if not self.child.alive:
                    return outcome
                self._forget(0)
        return self._try(source, target, arguments, pool.seconds)

    def _try(self, source: NamedView, target: NamedView, arguments: tuple[Any, ...], seconds: float | None) -> Outcome:
        steps, cause = [Reply(None, 0.0, 0.0)] * 3, None
        try:
            for step, (name, view) in enumerate((source, target)):
                prepared = self._kept.pop(name, None) or self.child.ask(_prepare, name, view, seconds=seconds)
                steps[step] = self._kept[name] = prepared
            steps[2] = self.child.ask(_call, source[0], target[0], *arguments, seconds=seconds)
        except ChildFailedError as failure:
            steps[2], cause = Reply(None, failure.cpu_seconds, failure.wall_seconds), str(failure)
        self._forget(VIEWS_KEPT)
        return Outcome(steps[2].value, cause, [own.cpu_seconds for own in steps], [own.wall_seconds for own in steps])

    def _forget(self, keep: int) -> None:
        while len(self._kept) > keep:
            del self._kept[oldest := next(iter(self._kept))]
            with suppress(ChildFailedError):
                self.child.ask(delitem, oldest)


# These run in the child. Its memory holds the two steps under 0 and 1, and each prepared view under its name.


def _load(memory: dict[Any, Any], load: Callable[[], Any]) -> None:
    memory[0], memory[1] = load()


def _prepare(memory: dict[Any, Any], name: str, view: SensorView) -> None:
    memory[name] = memory[0](view)


def _call(memory: dict[Any, Any], source: str, target: str, *arguments: Any) -> Any:
    return memory[1](memory[source], memory[target], *arguments)
