"""Running a method on pairs in child processes, each of which prepares a view once and keeps it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from foldreg.benchmarks.pairwise.isolation import Child, ChildFailedError, Reply
from foldreg.benchmarks.pairwise.views import View
from foldreg.errors import InputError

VIEWS_KEPT = 24

Named = tuple[str, View]


class Outcome(NamedTuple):
    """Times are for preparing the source, for preparing the target, and for the pair itself."""

    value: Any
    failure: str | None
    cpu_seconds: list[float]
    wall_seconds: list[float]


@dataclass(frozen=True)
class Job:
    """What a host runs.

    Attributes:
        load: gives an object with `prepare(view)`, which is then called with two prepared views.
        seconds: the limit on each call.
        warm_up_seconds: the limit on an untimed first try in each process, which may compile; None for no such try.
    """

    name: str
    load: Callable[[], Any]
    seconds: float | None = None
    warm_up_seconds: float | None = None


class Hosts:
    """As many child processes as there are threads that call at once. A copy sent to a worker starts its own."""

    def __init__(self, job: Job) -> None:
        self._job, self._lock, self._closed = job, threading.Lock(), False
        self._idle: list[_Host] = []
        self._all: list[_Host] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Hosts, (self._job,)

    def run(self, source: Named, target: Named, *arguments: Any) -> Outcome:
        with self._lock:
            if self._closed:
                raise RuntimeError("the run has ended")
            self._idle, self._all = ([host for host in hosts if host.child.alive] for hosts in (self._idle, self._all))
            if not self._idle:
                self._idle.append(_Host(self._job))
                self._all.append(self._idle[0])
            host = self._idle.pop()
        outcome = host.run(source, target, arguments)
        with self._lock:
            self._idle.append(host)
        return outcome

    def close(self) -> None:
        """End every process, even in the middle of a call."""
        with self._lock:
            self._closed = True
            for host in self._all:
                host.child.close()


class _Host:
    def __init__(self, job: Job) -> None:
        self.child, self._job, self._loaded = Child(), job, False
        self._kept: dict[str, Reply] = {}  # what preparing each view cost, the last used last

    def run(self, source: Named, target: Named, arguments: tuple[Any, ...]) -> Outcome:
        if not self._loaded:
            self._load()
            if self._job.warm_up_seconds:
                outcome = self._try(source, target, arguments, self._job.warm_up_seconds)
                if not self.child.alive:
                    return outcome
                self._forget(0)
        return self._try(source, target, arguments, self._job.seconds)

    def _load(self) -> None:
        try:
            self.child.ask(_load, self._job.load)
        except ChildFailedError as failure:
            raise InputError(f"{self._job.name}: cannot be loaded by a worker: {failure}") from failure
        self._loaded = True

    def _try(self, source: Named, target: Named, arguments: tuple[Any, ...], seconds: float | None) -> Outcome:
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
                self.child.ask(_forget, oldest)


# These run in the child. Its memory holds the method under None, and each prepared view under its name.


def _load(memory: dict[Any, Any], load: Callable[[], Any]) -> None:
    memory[None] = load()


def _prepare(memory: dict[Any, Any], name: str, view: View) -> None:
    memory[name] = memory[None].prepare(view)


def _call(memory: dict[Any, Any], source: str, target: str, *arguments: Any) -> Any:
    return memory[None](memory[source], memory[target], *arguments)


def _forget(memory: dict[Any, Any], name: str) -> None:
    del memory[name]
