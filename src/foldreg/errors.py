"""The errors that foldreg raises, and the checks on arguments that raise them."""

import errno
import importlib
import math
from numbers import Integral, Real
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """Input that cannot be used. The message is one line that names the file or argument, and the cause."""


class MissingExtraError(InputError):
    """A job needs an optional package that is not installed. The message holds the install command."""


class ResourceError(RuntimeError):
    """The input is sound, but what the job runs on gave out: a disk is full, or a cluster is lost."""


def error_for(error: OSError) -> type[Exception]:
    """Whether a system error is the machine's fault, or that of a path which the user gave."""
    machine = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ENOMEM, errno.EMFILE, errno.ENFILE)
    return ResourceError if error.errno in machine else InputError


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


def raise_if_interrupted(error: BaseException) -> None:
    """Ctrl-C or a request to stop that comes as a compiled kernel returns is wrapped in a SystemError. Unwrap it."""
    cause: BaseException | None = error
    while isinstance(cause, SystemError):
        cause = cause.__cause__
    if isinstance(cause, KeyboardInterrupt | SystemExit):
        raise cause from None
