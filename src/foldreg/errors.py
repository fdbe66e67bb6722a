"""The errors that foldreg raises, and the checks on arguments that raise them."""

import importlib
import math
from numbers import Integral, Real
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """Input that cannot be used. The message is one line that names the file or argument, and the cause."""


class MissingExtraError(InputError):
    """A job needs an optional package that is not installed. The message holds the install command."""


def require_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, which comes with foldreg's optional `extra`."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{error.name} is not installed; in the foldreg folder, run: pip install ".[{extra}]"'
        ) from error


def check_positive(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name}: must be a positive number, not {value!r}")


def check_whole(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name}: must be a whole number of at least {least}, not {value!r}")
