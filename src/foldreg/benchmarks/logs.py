"""3DMatch's `.log` and `.info` files: for each pair a line `i j count`, then a square matrix."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from foldreg.errors import InputError
from foldreg.io.atomic import atomic_write
from foldreg.io.damage import check_is_text, named
from foldreg.io.logs import format_log

Matrices = dict[tuple[int, int], np.ndarray]


def read_text(path: Path | zipfile.Path) -> str:
    with named(str(path)):
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        check_is_text(text)
        return text


def read_log(path: Path, size: int = 4) -> Matrices:
    """The matrix of each (i, j). In a `.log` it takes fragment j into fragment i; an `.info` has `size` 6."""
    words = read_text(path).split()
    try:
        entries = np.array(words, dtype=float).reshape(-1, 3 + size * size)
    except ValueError as error:
        raise InputError(f"{path}: expected entries of 'i j count' and a {size}x{size} matrix") from error
    if not np.isfinite(entries).all():
        raise InputError(f"{path}: holds a number that is not finite")
    return {(int(entry[0]), int(entry[1])): entry[3:].reshape(size, size) for entry in entries}


def write_log(path: Path, matrices: Mapping[tuple[int, int], np.ndarray], fragment_count: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path, overwrite=True) as temporary:
        temporary.write_text(format_log(matrices, fragment_count))
