"""Checks on what callers pass to the public functions."""

import math
import os
from numbers import Integral, Real
from typing import Any

from foldreg.errors import InputError


def check_positive(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name}: must be a positive number, not {value!r}")


def check_whole(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name}: must be a whole number of at least {least}, not {value!r}")


def thread_count(threads: int | None) -> int:
    """The given number, or else the number of processors."""
    if threads is None:
        return os.cpu_count() or 1
    check_whole("threads", threads, 1)
    return threads
