"""Which files in a folder are scans."""

import json
import logging
import os
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

from foldreg.errors import InputError
from foldreg.io.damage import named, parsing
from foldreg.io.formats import FORMATS, is_bag, split_choice
from foldreg.io.text_layout import bare, is_comment, is_misspelt_number

_EXTENSIONS = {suffix for form in FORMATS for suffix in form.extensions}
_ANY_TEXT = {".txt", ".csv", ".tsv", ".asc"}  # Unlike .xyz or .ply, these and the next need not hold points.
_ANY_NUMBERS = {".npy", ".npz", ".bin"}
# Tables of numbers that only their names tell from points.
_is_side_name = re.compile(
    r"(^|[\W_])(ground.?truth|poses|(in|ex)trinsics?|calib(ration)?|oxts|imu|odometry|(time)?stamps)$"
    r"|^(gt|pose|overlaps?|times|gps)$|traj(ectory|ectories)?$"
).search
is_align_output = re.compile(r"poses\.(json|log)|merged(-group-\d+)?\.\w+").fullmatch
_LONGEST_SERIES = 5
_FEWEST_ROWS = 30
_SAMPLE_CHARACTERS = 50_000
_LARGEST_MATRIX_FILE = 400  # bytes, for a 4x4 in a NumPy file


def scan_files(paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> list[Path]:
    """`paths`, with each folder replaced by the scans directly in it, in natural order: scan2 before scan10.

    A folder's notes, logs, poses, intrinsics and the output of `align` are left out, and named in a logged warning.
    A file that is named is always taken.

    Raises:
        InputError: a path does not exist, or a folder holds no scans.
    """
    given = list(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths))
    places = {path.resolve() for path in given}
    files = []
    for path in given:
        with named(path):
            split_choice(path)[0].stat()
            files += _scans_in(path, places) if path.is_dir() and not is_bag(path) else [path]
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


def _scans_in(folder: Path, given: set[Path]) -> list[Path]:
    entries, outputs = visible_entries(folder), _earlier_outputs(folder)
    reasons = {path: "written by an earlier run" if path in outputs else _why_no_scan(path) for path in entries}
    if not (scans := [path for path in entries if not reasons[path]]):
        if inner := next((path for path in entries if path.is_dir()), None):
            raise InputError(f"holds no scans; folders in it, such as {inner.name}, are not searched")
        raise InputError(f"holds no scans; foldreg reads {' '.join(sorted(_EXTENSIONS))}")
    skipped: dict[str, list[str]] = {}
    for path, reason in reasons.items():
        if reason and path.resolve() not in given:
            skipped.setdefault(reason, []).append(path.name)
    for reason, names in skipped.items():
        logging.getLogger("foldreg").warning("Skipped in %s (%s): %s", folder, reason, _listed(names))
    return scans


def _listed(names: list[str]) -> str:
    """Of a long series, such as a photo for each scan, only the first and the last."""
    series: dict[str, list[str]] = {}
    for name in names:
        series.setdefault(re.sub("[0-9]+", "0", name), []).append(name)
    return ", ".join(
        ", ".join(like) if len(like) <= _LONGEST_SERIES else f"{like[0]} to {like[-1]} ({len(like):,} files)"
        for like in series.values()
    )


def _earlier_outputs(folder: Path) -> set[Path]:
    """What `align` wrote here. A merged cloud is known by its name and by poses that do not list it as a scan."""
    try:
        poses = json.loads((folder / "poses.json").read_bytes())
        scans = {Path(name).name for name in poses["names"]} if poses["format"] == "foldreg.alignment" else None
    except OSError, ValueError, LookupError, TypeError:
        scans = None
    if scans is None:
        return set()
    return {path for path in folder.iterdir() if is_align_output(path.name) and path.name not in scans}


def _why_no_scan(path: Path) -> str:
    """Empty for a scan, even a damaged one: reading it says so."""
    suffix = path.suffix.lower()
    if path.is_dir():
        return "" if is_bag(path) else "folders are not searched"
    if suffix not in _EXTENSIONS:
        return "not in a format that foldreg reads"
    if suffix not in _ANY_TEXT | _ANY_NUMBERS or not path.is_file():
        return ""
    if _is_side_name(path.stem.lower()):
        return "named like poses or logs; give a scan by its name to use it"
    with named(path):
        if suffix in _ANY_TEXT:
            return "" if _looks_like_points(path) else "no table of points"
        if suffix == ".npz" and zipfile.is_zipfile(path):
            with parsing("zip data"), zipfile.ZipFile(path) as archive:
                if {"descriptor.npy", "features.npy"} <= set(archive.namelist()):
                    return "descriptors"
        return "" if path.stat().st_size > _LARGEST_MATRIX_FILE else "no table of points"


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
