"""Which files in a folder are scans."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from foldreg.errors import InputError
from foldreg.io.damage import named
from foldreg.io.formats import FORMATS
from foldreg.io.text_layout import bare, is_comment, is_misspelt_number

_EXTENSIONS = {suffix for form in FORMATS for suffix in form.extensions}
_ANY_TEXT = {".txt", ".csv", ".tsv", ".asc"}  # Unlike .xyz or .ply, these and the next need not hold points.
_ANY_NUMBERS = {".npy", ".npz", ".bin"}
# Tables of numbers that only their names tell from points.
_is_side_name = re.compile(
    r"(^|[\W_])(ground.?truth|poses|(in|ex)trinsics?|calib(ration)?|oxts|imu|odometry|(time)?stamps)$"
    r"|^(gt|pose|overlaps?|times|gps)$|traj(ectory|ectories)?$"
).search
_FEWEST_ROWS = 30
_SAMPLE_CHARACTERS = 50_000
_LARGEST_MATRIX_FILE = 400  # bytes, for a 4x4 in a NumPy file


def scan_files(paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> list[Path]:
    """`paths`, with each folder replaced by the scans directly in it, in natural order: scan2 before scan10.

    A folder's hidden files, notes, logs, poses and intrinsics are left out. A file that is named is always taken.

    Raises:
        InputError: a path does not exist, or a folder holds no scans.
    """
    files = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        with named(path):
            path.stat()
            files += _scans_in(path) if path.is_dir() else [path]
    if not files:
        raise InputError("no scans were given")
    return files


def visible_entries(folder: Path) -> list[Path]:
    """A folder's files and folders in natural order, without those that systems and editors leave behind."""
    entries = (path for path in folder.iterdir() if not path.name.startswith((".", "~$", "__MACOSX")))
    return sorted(entries, key=_natural_order)


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _scans_in(folder: Path) -> list[Path]:
    entries = visible_entries(folder)
    if scans := [path for path in entries if _is_scan(path)]:
        return scans
    if inner := next((path for path in entries if path.is_dir()), None):
        raise InputError(f"holds no scans; folders in it, such as {inner.name}, are not searched")
    raise InputError(f"holds no scans; foldreg reads {' '.join(sorted(_EXTENSIONS))}")


def _is_scan(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix not in _EXTENSIONS or path.is_dir():
        return False
    if suffix not in _ANY_TEXT | _ANY_NUMBERS or not path.is_file():
        return True  # Even if it is damaged: reading it says so.
    if _is_side_name(path.stem.lower()):
        return False
    with named(path):
        return _looks_like_points(path) if suffix in _ANY_TEXT else path.stat().st_size > _LARGEST_MATRIX_FILE


def _looks_like_points(path: Path) -> bool:
    """Looser than the reader, so that a scan which it would refuse is reported and not passed over."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = map(bare, file.read(_SAMPLE_CHARACTERS).replace("\0", "").splitlines())
    rows = [re.split(r'[\s,;|"]+', line) for line in lines if line and not is_comment(line)]
    points = [cells for cells in rows if b"\1\1\1" in bytes(map(_is_numeric, cells))]  # three in a row
    matrices = sum(bool(re.fullmatch(r"(-?0(\.0*)?(e.0+)? ){3}1(\.0*)?(e.0+)?", " ".join(cells))) for cells in points)
    is_stack_of_matrices = len(points) / 6 <= matrices <= len(points) / 4
    return len(points) >= max(_FEWEST_ROWS, len(rows) / 2) and not is_stack_of_matrices


def _is_numeric(cell: str) -> bool:
    return bool(is_misspelt_number(re.sub(r"nan|(?<=\d)e[-+]?|\u2212", "0", cell.lower())))
