"""How hot loops are compiled and spread over threads.

Kernels release the GIL and run on plain Python threads. Numba's own thread pools are each unsafe either after a
fork or when called from several threads, and they triple the time to compile.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything in fast-math but the assumption that NaN and infinity never occur.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use and keep the machine code on disk."""
    # A kernel that is called, not inlined, may be linked to either of two copies that round differently, and the
    # first run would then not match later ones.
    compile_ = numba.njit(cache=True, nogil=True, forceinline=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast(Function, compile_(function))


def inlined(function: Function) -> Function:
    """A helper for kernels. Inlining spares the reference counting that passing arrays would cost on each call."""
    return cast(Function, numba.njit(inline="always", fastmath=_FAST_MATH, error_model="numpy")(function))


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
