"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from foldreg.errors import InputError


def check_writable(path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Raise InputError if `atomic_write` would refuse `path`, so that a long job can fail before it starts."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise InputError(f"{path}: is a folder; give a file name")
    if target.exists():
        if not target.is_file():
            raise InputError(f"{path}: is not a regular file")
        if not overwrite:
            raise InputError(f"{path}: already exists; to replace it, pass --force (overwrite=True in Python)")
    if not target.parent.is_dir():
        raise InputError(f"{path}: the folder {Path(path).parent} does not exist")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"{path}: no permission to write in the folder {target.parent}")


@contextmanager
def atomic_write(path: str | os.PathLike[str], *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a path beside `path` with the same extension. It is renamed to `path` if the block succeeds."""
    target = Path(os.path.realpath(path))  # Write through a link, not over it.
    temporary = target.with_name(f".foldreg-{secrets.token_hex(6)}{Path(path).suffix}")
    try:
        check_writable(path, overwrite=overwrite)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        check_writable(path, overwrite=overwrite)
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from error
    finally:
        temporary.unlink(missing_ok=True)
