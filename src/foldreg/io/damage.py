"""Refusing a broken file. Readers state the cause, and `named` puts the file's name in front."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from foldreg.errors import InputError, error_for


@contextmanager
def named(name: str | os.PathLike[str]) -> Iterator[None]:
    """Start the message of any InputError with `name`, and report the system's errors the same way."""
    try:
        yield
    except InputError as error:
        if hasattr(error, "filename"):  # A damaged input that was found while writing is not the output's fault.
            raise
        raise _naming(name, error) from error.__cause__
    except MemoryError as error:
        raise _naming(name, InputError("is too large for this machine's memory")) from error
    except OSError as error:
        raise _naming(name, error_for(error)((error.strerror or str(error)).lower())) from error


def _naming(name: str | os.PathLike[str], error: Exception) -> Exception:
    error = type(error)(f"{name}: {error}")
    vars(error)["filename"] = name
    return error


def existing_file(path: str | os.PathLike[str]) -> Path:
    """`path`, once it is seen to be a file with something in it."""
    file = Path(path)
    size = file.stat().st_size
    if not file.is_file():
        raise InputError("is a folder, not a file" if file.is_dir() else "is not a regular file")
    if not size:
        raise InputError("is empty")
    return file


def cut_short(claimed: int, held: int | None = None, what: str = "points") -> InputError:
    """The error for a file that ends before its header says it does."""
    holds = "fewer" if held is None else f"only {held:,}"
    return InputError(f"is cut short: its header claims {claimed:,} {what}, but it holds {holds}")


def check_count(claimed: int, held: int) -> None:
    """Refuse a file that holds another number of points than it claims."""
    if held < claimed:
        raise cut_short(claimed, held)
    if held > claimed:
        raise InputError(f"is damaged: its header claims {claimed:,} points, but it holds {held:,}")


def check_memory(needed: float) -> None:
    """Refuse at once what would take more bytes than the machine has. Windows does not say how many that is."""
    if hasattr(os, "sysconf") and needed > (held := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")):
        raise InputError(
            f"needs about {needed / 2**30:,.1f} GiB of memory, and this machine has {held / 2**30:,.1f}; "
            "LAS, LAZ, E57, and binary PLY and PCD without faces are read and written in chunks, at any size"
        )


def check_nothing_follows(rest: memoryview, *, allow_padding: bool = True) -> None:
    """Refuse leftover data, the sign of a header that misdescribes the rows."""
    if re.search(rb"[^\0\s]", rest) if allow_padding else len(rest):
        raise InputError("is damaged: it holds more data than its header describes")


def check_is_text(text: str) -> None:
    """Refuse what was decoded from a binary or UTF-16 file."""
    if "\0" in text:
        raise InputError("is not UTF-8 text: it is binary, or saved as UTF-16")


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Report whatever a parser raises as damage to `what`: libraries raise all kinds of errors on broken bytes."""
    try:
        yield
    except InputError, PermissionError, KeyboardInterrupt, SystemExit, GeneratorExit:
        raise
    except MemoryError as error:
        raise InputError("is damaged, or too large for this machine's memory") from error
    except BaseException as error:  # A panic in a Rust library is not an Exception.
        detail = str(error).strip().partition("\n")[0][:160] or type(error).__name__
        raise InputError(f"has damaged or unsupported {what} ({detail})") from error
