"""A 4x4 transform as text: four rows of four numbers, as CloudCompare and `numpy.loadtxt` read them."""

import json
import os
import re

import numpy as np

from foldreg.errors import InputError
from foldreg.io.atomic import atomic_write
from foldreg.io.damage import check_is_text, existing_file, named, parsing

_LARGEST_FILE = 2**20


def format_matrix(transform: np.ndarray) -> str:
    """Four lines of aligned columns, with every digit that float64 holds."""
    cells = [[repr(value) for value in row] for row in np.asarray(transform, np.float64).tolist()]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join(" ".join(map(str.rjust, row, widths)) + "\n" for row in cells)


def write_matrix(path: str | os.PathLike[str], transform: np.ndarray, overwrite: bool = False) -> None:
    """Save a 4x4 transform as text."""
    with atomic_write(path, overwrite=overwrite) as temporary:
        temporary.write_text(format_matrix(transform), "ascii")


def read_matrix(path: str | os.PathLike[str]) -> np.ndarray:
    """The 4x4 transform in a text file of three or four rows, or in the output of `foldreg register --json`."""
    with named(path):
        file = existing_file(path)
        if file.stat().st_size > _LARGEST_FILE:
            raise InputError("is too large to be a 4x4 matrix")
        text = file.read_text("utf-8-sig", "replace")
        check_is_text(text)
        if text.lstrip().startswith("{"):
            with parsing("JSON with a transform"):
                text = str(json.loads(text)["transform"])
        return _checked(_numbers(text))


def _numbers(text: str) -> list[float]:
    # As Python and MATLAB print it: array([[...]]) or T = [...].
    text = re.sub(r"(?m)^[\w .]+[=(]\s*(?=\[)|(?<=\])(, *[a-z].*)?\)", "", text.replace("\u2212", "-"))
    # Comments and titles hold no numbers of the matrix.
    lines = [
        line for line in re.sub(r"(#|//).*", "", text).splitlines() if not re.match(r"\s*(?!nan|inf)[^\W\d]", line)
    ]
    words = [word.strip(",") for word in re.split(r'[\s;\[\]"]+', " ".join(lines)) if word.strip(",")]
    if len(words) not in (12, 16):  # Then commas part the numbers, and are not decimal marks.
        words = [word for word in ",".join(words).split(",") if word]
    if len(words) not in (12, 16):
        raise InputError(f"is not a 4x4 matrix: it has {len(words)} values, not 16")
    if len(words) == 12 and sum(bool(re.search(r"\d", line)) for line in lines) == 4:
        raise InputError("is not a 4x4 matrix: its rows are not of four values")
    numbers = [_number(word) for word in words]
    if numbers[8:] == [0, 0, 0, 1]:
        raise InputError("is not a 4x4 matrix: a row is missing, or does not start with a number")
    return numbers


def _number(word: str) -> float:
    try:
        return float(word.replace(",", "."))
    except ValueError:
        raise InputError(f"has {word[:30]!r} in place of a number") from None


def _checked(numbers: list[float]) -> np.ndarray:
    transform = np.eye(4)
    transform.flat[: len(numbers)] = numbers
    if not np.isfinite(transform).all():
        raise InputError("has NaN or infinity in its matrix")
    if not np.allclose(transform[3], [0, 0, 0, 1]):
        hint = "; it looks transposed" if np.allclose(transform[:, 3], [0, 0, 0, 1]) else ""
        raise InputError(f"has a matrix whose last row is not 0 0 0 1{hint}")
    if np.linalg.matrix_rank(transform[:3, :3]) < 3 or np.linalg.det(transform[:3, :3]) < 0:
        raise InputError("has a matrix that flattens or mirrors the points")
    transform[3] = 0, 0, 0, 1
    return transform
