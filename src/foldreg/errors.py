"""The errors that foldreg raises."""

import importlib
from types import ModuleType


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
