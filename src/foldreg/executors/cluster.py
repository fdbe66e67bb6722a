"""Work on a Dask cluster. Every value travels with the work, so the workers need no files."""

import asyncio
import logging
import pickle
import time
import warnings
import weakref
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from functools import cached_property
from typing import Any

import cloudpickle
import distributed

from foldreg.errors import InputError, ResourceError
from foldreg.executors.fingerprint import code_fingerprint
from foldreg.executors.local import Executor

SECONDS_TO_ANSWER = 5
SECONDS_BETWEEN_HEAD_COUNTS = 5
TASKS_PER_THREAD = 4  # hides the round trip to the scheduler
_PROBE = f"import {__name__}"


class Parcel:
    """A pickled value, which Dask neither looks into nor alters. Each worker unpacks a copy of its own, once."""

    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled

    @classmethod
    def of(cls, value: Any) -> Parcel:
        return cls(cloudpickle.dumps(value))

    @cached_property
    def value(self) -> Any:
        return pickle.loads(self.pickled)

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self.pickled,)

    def __sizeof__(self) -> int:
        return 2 * len(self.pickled)  # Dask goes by this to place work near its data


class ClusterExecutor(Executor):
    """A task whose worker dies is done again by another."""

    def __init__(self, address: str) -> None:
        self._name = f"scheduler {address!r}"
        with futures.ThreadPoolExecutor(1) as thread:  # the caller's own may be running an event loop, as in Jupyter
            if not thread.submit(asyncio.run, _is_scheduler(address)).result():
                advice = "give the address that `dask scheduler` prints, such as tcp://HOST:8786"
                raise InputError(f"{self._name}: no Dask scheduler answers there; {advice}")
        self._client = distributed.Client(address, set_as_default=False)
        self._check_installed()
        self._pool = self._client.get_executor(pure=False)
        self._shared: dict[int, distributed.Future] = {}
        self._fingerprint = code_fingerprint()
        self._count_threads()
        if not self._threads:
            logging.getLogger("foldreg").warning("The %s has no workers yet; waiting for one.", self._name)

    def backlog(self) -> int:
        if time.monotonic() > self._counted_at + SECONDS_BETWEEN_HEAD_COUNTS:
            with suppress(OSError):  # the tasks themselves report a lost scheduler
                self._count_threads()
        return TASKS_PER_THREAD * max(self._threads, 1)

    def share(self, value: Any) -> Any:
        if (known := self._shared.get(id(value))) is not None:
            return known
        # As a task's result it outlives any worker, since the scheduler can make it again. Scattered data would not.
        shared = self._send(self._client.submit, _keep, Parcel.of(value), pure=False)
        with suppress(TypeError):  # tuples and the like cannot be watched, and so are not remembered
            weakref.finalize(value, self._shared.pop, id(value), None)
            self._shared[id(value)] = shared
        return shared

    def submit[Result](
        self, function: Callable[..., Result], /, *arguments: Any, **keywords: Any
    ) -> futures.Future[Result]:
        parcels = [
            given if isinstance(given, distributed.Future) else Parcel.of(given)
            for given in (function, *arguments, *keywords.values())
        ]
        return self._send(self._pool.submit, _call, self._fingerprint, " ".join(keywords), *parcels)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if wait and not cancel_futures:
            self._pool.shutdown()
        self._client.close()

    def _check_installed(self) -> None:
        """Without foldreg, a machine could not even unpack the task that compares versions."""
        try:
            for run in (self._client.run_on_scheduler, self._client.run):
                with suppress(OSError):  # a worker that has just died
                    run(exec, _PROBE, {})
        except ImportError as error:
            self._client.close()
            raise InputError(f"{self._name}: {error}; install foldreg on the scheduler and on every worker") from error

    def _count_threads(self) -> None:
        self._counted_at = time.monotonic()
        self._threads = sum(self._client.nthreads().values())

    def _send(self, submit: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if self._client.status != "running":
            raise self._lost()
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that scans make for a large graph
            return submit(*arguments, **options)

    def _result[Result](self, future: futures.Future[Result]) -> Result:
        try:
            return future.result()
        except futures.CancelledError as error:
            raise self._lost() from error
        except distributed.KilledWorker as error:
            cause = "one task ended several workers in turn; they may lack memory"
            raise ResourceError(f"{self._name}: {cause}") from error

    def _lost(self) -> ResourceError:
        return ResourceError(f"{self._name}: the connection was lost")


async def _is_scheduler(address: str) -> bool:
    """Dask's client would wait for ever on a port that is open and silent, such as the dashboard's."""
    try:
        security = distributed.Security().get_connection_args("client")
        async with asyncio.timeout(SECONDS_TO_ANSWER), distributed.rpc(address, connection_args=security) as peer:
            return (await peer.identity())["type"] == "Scheduler"
    except OSError, ValueError, TypeError:
        return False


def _keep(parcel: Parcel) -> Parcel:
    return parcel


def _call(fingerprint: str, keyword_names: str, *parcels: Parcel) -> Any:
    if fingerprint != code_fingerprint():
        raise InputError("a worker has another version of foldreg; install the same one on every machine")
    function, *values = (parcel.value for parcel in parcels)
    names = keyword_names.split()
    positional = len(values) - len(names)
    return function(*values[:positional], **dict(zip(names, values[positional:], strict=True)))
