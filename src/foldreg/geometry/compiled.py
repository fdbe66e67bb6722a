"""How hot loops are compiled and spread over threads.

Kernels release the GIL and run on plain Python threads. Numba's own thread pools are each unsafe either after a
fork or when called from several threads, and they triple the time to compile.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything in fast-math but the assumption that NaN and infinity never occur.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use and keep the machine code on disk."""
    return cast(Function, numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """A helper for kernels. Inlining spares the reference counting that passing arrays would cost on each call."""
    return cast(Function, numba.njit(inline="always", fastmath=_FAST_MATH, error_model="numpy")(function))
