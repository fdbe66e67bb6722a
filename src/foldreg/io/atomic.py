"""Files that appear whole or not at all."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from foldreg.errors import InputError, error_for

if sys.platform != "win32":
    import fcntl

_PREFIX = ".foldreg-"
_LOCK = ".in-use"


def check_writable(path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Raise InputError if `atomic_write` would refuse `path`, so that a long job can fail before it starts."""
    target = Path(os.path.realpath(path))
    try:
        target.stat()  # the tests below say only "no", whatever the cause
    except FileNotFoundError, NotADirectoryError:
        pass
    except OSError as error:
        raise _unwritable(path, error) from error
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
    """Yield a hidden path of the same name as `path`. It is renamed to `path` if the block succeeds."""
    target = Path(os.path.realpath(path))  # Write through a link, not over it.
    try:
        check_writable(path, overwrite=overwrite)
        with staging_folder(target.parent) as folder:
            yield (temporary := folder / Path(path).name)
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            check_writable(path, overwrite=overwrite)
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from error


def _unwritable(path: str | os.PathLike[str], error: OSError) -> Exception:
    return error_for(error)(f"{path}: cannot be written: {error.strerror or error}")


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder for files in progress, which is removed when the block ends.

    A process that is killed cannot remove it. The system then releases its lock, and the next write in `parent` does.
    """
    with TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True) as name, ExitStack() as stack:
        if sys.platform != "win32":
            _remove_abandoned(parent)
            lock = stack.enter_context(Path(name, ".new").open("wb"))
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(lock, fcntl.LOCK_EX)
                Path(lock.name).rename(Path(name, _LOCK))  # Only now may other processes test it.
        yield Path(name)


def _remove_abandoned(parent: Path) -> None:
    for lock in parent.glob(f"{_PREFIX}*/{_LOCK}"):
        with suppress(OSError), lock.open("rb+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(lock.parent)


@contextmanager
def finding_cause(path: Path) -> Iterator[None]:
    """Libraries report a full disk in their own ways. If writing more to `path` fails too, raise the system's error."""
    try:
        yield
    except InputError:
        raise
    except Exception:
        with path.open("ab") as file:
            file.write(bytes(2**20))
        raise
