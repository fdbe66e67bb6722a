"""How hot loops are compiled and spread over threads.

Kernels release the GIL and run on plain Python threads. Numba's own thread pools are each unsafe either after a
fork or when called from several threads, and they triple the time to compile.
"""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from numbers import Number
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

# Everything in fast-math but the assumption that NaN and infinity never occur.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_OPTIONS: dict[str, Any] = {"fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use and keep the machine code on disk, where there is a folder to write to."""
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):
        compiled._cache = _KernelCache(function)
    return cast(Function, compiled)


class _KernelCache(FunctionCache):
    """Numba's own cache misses a change to a constant or a helper that a kernel takes from another file."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(sig, codegen), hashlib.sha256(_ingredients(self._py_func).encode()).hexdigest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first load all of its compiler, and SciPy's BLAS. Finished code needs only its runtime."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs only the next run's time
            super().save_overload(sig, data)


def _ingredients(value: Any) -> str:
    """A text that changes whenever anything does that would be compiled from `value`."""
    if isinstance(value, Dispatcher):
        return repr(sorted(_FAST_MATH)) + _ingredients(value.py_func)
    if isinstance(value, FunctionType):
        names = value.__code__.co_names
        used = [value.__globals__[name] for name in names if name in value.__globals__]
        own_modules = [one for one in used if isinstance(one, ModuleType) and one.__name__.startswith("foldreg")]
        used += [getattr(module, name, None) for module in own_modules for name in names]
        return _ingredients((value.__code__, value.__defaults__, *used))
    if isinstance(value, CodeType):
        return _ingredients((value.co_code, value.co_names, value.co_consts))
    if isinstance(value, tuple):
        return f"({','.join(map(_ingredients, value))})"
    if isinstance(value, np.ndarray):
        return repr((value.dtype, value.tolist()))
    return repr(value) if isinstance(value, Number | str | bytes) else repr(getattr(value, "_fields", None))


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper for kernels. It is compiled once, and then copied into each of them.

    A kernel must not call another kernel: it may be linked to either of two copies that round differently, and the
    first run would then not match later ones.
    """
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that is compiled anew in each kernel, which spares the reference counting of the arrays passed."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


class _FirstRunNotice(event.Listener):
    """Says why the first run is slow. Numba sends no such event for code that it finds on disk."""

    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("foldreg."):
            self.given = True
            logging.getLogger("foldreg").warning("foldreg is compiling for this machine; later runs skip this wait.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _FirstRunNotice())
