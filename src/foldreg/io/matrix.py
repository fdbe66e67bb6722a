"""A 4x4 transform as text: four rows of four numbers, as CloudCompare and `numpy.loadtxt` read them."""

import json
import os
import re
from decimal import Decimal

import numpy as np

from foldreg.errors import InputError
from foldreg.io.atomic import atomic_write
from foldreg.io.damage import check_is_text, existing_file, named, parsing
from foldreg.io.records import finite_bounds

_LARGEST_FILE = 2**20
_MOST_ERROR = 0.005  # that a matrix's rounding may add
_SURVEY_COORDINATE = 1e5


def format_matrix(transform: np.ndarray) -> str:
    """Four lines of aligned columns, with every digit that float64 holds."""
    cells = [[repr(value) for value in row] for row in np.asarray(transform, np.float64).tolist()]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join(" ".join(map(str.rjust, row, widths, strict=True)) + "\n" for row in cells)


def write_matrix(path: str | os.PathLike[str], transform: np.ndarray, overwrite: bool = False) -> None:
    """Save a 4x4 transform as text."""
    with atomic_write(path, overwrite=overwrite) as temporary:
        temporary.write_text(format_matrix(transform), "ascii")


def read_matrix(path: str | os.PathLike[str]) -> np.ndarray:
    """The 4x4 transform in a text file of three or four rows, or in the output of `foldreg register --json`."""
    with named(path):
        return _checked([_number(word) for word in _words(path)])


def check_digits(path: str | os.PathLike[str], points: np.ndarray) -> None:
    """Refuse a saved matrix that has too few digits for the (N, 3) points that it takes.

    A rotation's rounding is multiplied by the distance from the origin: at UTM coordinates six decimals cost metres.
    """
    low, high = finite_bounds(points)
    reach, size = np.maximum(-low, high), float(np.linalg.norm(high - low))
    with named(path):
        numbers = np.reshape([Decimal(word) for word in _words(path)[:12]], (3, 4))
        error = _rounding(numbers[:, :3]) * reach.sum()
        if reach.max() < _SURVEY_COORDINATE and (reach.max() < 10 * size or error < 1e-3 * size):
            error = 0  # The origin is near, so the error is in proportion to the cloud.
        if (error := error + max(map(_rounding_of_translation, numbers[:, 3]))) > _MOST_ERROR:
            raise InputError(
                f"has too few digits: at these coordinates its rounding could move the points by {error:.2g}; "
                "save it with 15 digits or more, or pad it with zeros if it is exact"
            )


def _rounding(numbers: np.ndarray) -> float:
    """How far each entry of a 3x3 of Decimals may be from the number that it was rounded from."""
    linear = numbers.astype(np.float64)
    stretches = np.linalg.svdvals(linear)
    if np.count_nonzero(linear) == 3 or np.ptp(stretches) < 1e-14 * stretches[0]:
        return 0.0  # It only swaps and scales the axes, or is exact as it stands.
    if (linear == linear.astype(np.float32)).all() and np.ptp(stretches) < 1e-6 * stretches[0]:
        return float(np.spacing(np.float32(stretches[0] / 2)))
    # Trailing zeros may have been trimmed, so the longest entries show how many decimals, or digits, all were given.
    forms = [number.as_tuple() for number in numbers.flat]
    decimals, digits = max(-form.exponent for form in forms), max(len(form.digits) for form in forms)
    largest = max((number.adjusted() for number in numbers.flat if number != number.to_integral()), default=-99)
    return 0.5 * 10.0 ** max(-decimals, largest + 1 - digits)


def _rounding_of_translation(number: Decimal) -> float:
    """Six digits, as in 5.43211e+06, are what C and C++ print. Fewer are a round number that was typed."""
    _, digits, exponent = number.as_tuple()
    return 0.5 * 10.0 ** int(exponent) if int(exponent) > 0 and len(digits) >= 5 else 0.0


def _words(path: str | os.PathLike[str]) -> list[str]:
    file = existing_file(path)
    if file.stat().st_size > _LARGEST_FILE:
        raise InputError("is too large to be a 4x4 matrix")
    text = file.read_text("utf-8-sig", "replace")
    check_is_text(text)
    if text.lstrip().startswith("{"):
        with parsing("JSON with a transform"):
            text = str(json.loads(text)["transform"])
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
    return [word.replace(",", ".") for word in words]


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise InputError(f"has {word[:30]!r} in place of a number") from None


def _checked(numbers: list[float]) -> np.ndarray:
    if numbers[8:] == [0, 0, 0, 1]:
        raise InputError("is not a 4x4 matrix: a row is missing, or does not start with a number")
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
