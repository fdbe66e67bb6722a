"""Calls in a child process, which may crash or hang and take nothing else with it.

It is a plain subprocess, because Dask's workers may not start those of `multiprocessing`.
"""

import faulthandler
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

# The cores go to other pairs, and idle threads that spin would count as CPU time.
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
_ORPHAN_SECONDS = 10


class Reply(NamedTuple):
    value: Any
    cpu_seconds: float
    wall_seconds: float


class ChildFailedError(Exception):
    """A call raised, crashed or ran out of time. A process that died leaves no CPU time, so its wall time stands in."""

    def __init__(self, cause: str, cpu_seconds: float, wall_seconds: float) -> None:
        super().__init__(cause)
        self.cpu_seconds, self.wall_seconds = cpu_seconds, wall_seconds


class ChildProcess:
    """A Python process that ends with this object. Use it from one thread at a time."""

    def __init__(self) -> None:
        command = [sys.executable, "-P", "-c", f"import {__name__} as isolation; isolation.serve()"]
        self._process: Any = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # Ctrl-C must not look like a method's crash
        )
        self.close = weakref.finalize(self, _end, self._process)

    @property
    def alive(self) -> bool:
        return self.close.alive

    def ask(self, function: Callable[..., Any], *arguments: Any, seconds: float | None = None) -> Reply:
        """`function(memory, *arguments)` in the child, where `memory` is a dict that lasts as long as it does."""
        seconds = seconds and min(seconds, 1e6)  # timers overflow
        alarm, started = threading.Timer(seconds or threading.TIMEOUT_MAX, self.close), time.perf_counter()
        alarm.daemon = True
        try:
            pickle.dump((function, arguments, seconds), self._process.stdin)
            self._process.stdin.flush()
            pickle.load(self._process.stdout)  # it has loaded what the call needs
            started = time.perf_counter()
            alarm.start()
            cause, reply = pickle.load(self._process.stdout)
        except EOFError, OSError, ValueError, pickle.UnpicklingError:
            elapsed = time.perf_counter() - started
            cause = self._cause_of_death() if self.alive else f"timed out after {seconds or 0:g} s"
            raise ChildFailedError(cause, elapsed, elapsed) from None
        finally:
            alarm.cancel()
        if cause:
            raise ChildFailedError(cause, reply.cpu_seconds, reply.wall_seconds)
        return reply

    def _cause_of_death(self) -> str:
        self.close()
        status = self._process.wait()
        return f"crashed: {signal.strsignal(-status)}" if status < 0 else f"crashed: exit status {status}"


def _end(process: Any) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)  # with whatever the method has started
    process.wait()
    for pipe in (process.stdin, process.stdout):
        with suppress(OSError):
            pipe.close()


def serve() -> None:
    """The child's side: answer calls until the parent hangs up."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a method prints must not mix with the replies
    sys.stdout = sys.stderr
    sys.path.append("")  # so that a plug-in may lie in the current folder
    memory: dict[Any, Any] = {}
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, arguments, seconds = pickle.load(requests)
            pickle.dump(None, replies)
            if seconds:  # ends a call that hangs after the parent was killed
                faulthandler.dump_traceback_later(seconds + _ORPHAN_SECONDS, exit=True)
            pickle.dump(_timed(function, memory, *arguments), replies)
            faulthandler.cancel_dump_traceback_later()


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[str | None, Reply]:
    # A method that draws from the global generators then answers the same, whichever pairs came before.
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    cause, value, cpu, wall = None, None, _cpu_seconds(), time.perf_counter()
    try:
        value = function(*arguments)
    except BaseException as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    return cause, Reply(value, _cpu_seconds() - cpu, time.perf_counter() - wall)


def _cpu_seconds() -> float:
    """Of all threads, and of the programs that were started and have ended."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system
