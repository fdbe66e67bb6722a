"""Checks on what callers pass to the public functions."""

import math
from numbers import Integral, Real
from typing import Any

from foldreg.errors import InputError


def check_positive(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name}: must be a positive number, not {value!r}")


def check_whole(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name}: must be a whole number of at least {least}, not {value!r}")
