"""Moving between a file's rows and named columns."""

import mmap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, TextIO

import numpy as np

from foldreg.cloud import AXES
from foldreg.errors import InputError
from foldreg.io.damage import cut_short

Columns = dict[str, np.ndarray]

# Few enough that a block stays in the cache while each of its columns is copied.
_BLOCK_ROWS = 16384


def blocks(rows: int, block_rows: int = _BLOCK_ROWS) -> Iterator[slice]:
    """Slices that cover `rows` rows a small block at a time."""
    return (slice(start, start + block_rows) for start in range(0, rows, block_rows))


def map_file(path: Path) -> mmap.mmap:
    """A file's bytes, read from the disk only as they are used."""
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def view_records(data: memoryview, dtype: np.dtype, count: int, what: str = "points") -> np.ndarray:
    """The first `count` rows of `data`, without a copy."""
    if count * dtype.itemsize > len(data):
        raise cut_short(count, len(data) // dtype.itemsize, what)
    return np.frombuffer(data, dtype, count)


def columns_of(records: np.ndarray) -> Columns:
    """Views of a structured array's fields."""
    return {name: records[name] for name in records.dtype.names or ()}


def split_points(columns: Mapping[str, np.ndarray]) -> tuple[np.ndarray, Columns]:
    """Copy columns out as (N, 3) float64 points and the other attributes, in this machine's byte order."""
    by_lower_name = {name.lower(): name for name in columns} | {name: name for name in columns}
    if not all(axis in by_lower_name and columns[by_lower_name[axis]].ndim == 1 for axis in AXES):
        raise InputError(f"has no x, y and z among its fields ({', '.join(columns) or 'none'})")
    axes = [by_lower_name[axis] for axis in AXES]
    points = np.empty((len(columns[axes[0]]), 3))
    attributes = {
        name: np.empty(column.shape, column.dtype.newbyteorder("="))
        for name, column in columns.items()
        if name not in axes
    }
    copies = dict(zip(axes, points.T, strict=True)) | attributes
    with np.errstate(invalid="ignore"):  # A signalling NaN is one more invalid return.
        for block in blocks(len(points)):
            for name, copy in copies.items():
                copy[block] = columns[name][block]
    return points, attributes


def write_lines(file: TextIO, template: str, columns: Sequence[np.ndarray]) -> None:
    """Write `template` for each row, filling each %s with the shortest digits that read back the same."""
    for block in blocks(len(columns[0])):
        cells = [column[block].astype(str) if column.dtype == np.float32 else column[block] for column in columns]
        file.writelines(template % row for row in zip(*(column.tolist() for column in cells), strict=True))


def axis_columns(points: np.ndarray) -> Columns:
    """Views of (N, 3) points as x, y and z."""
    return dict(zip(AXES, points.T, strict=True))


def write_records(file: BinaryIO, columns: Sequence[np.ndarray], dtype: np.dtype) -> None:
    """Write columns as packed rows, one column for each field of `dtype`."""
    for block in blocks(len(columns[0])):
        file.write(np.rec.fromarrays([column[block] for column in columns], dtype=dtype).tobytes())


def finite_bounds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest finite value along each axis; zeros where there is none."""
    axes = points.T if np.isfinite(points).all() else (axis[np.isfinite(axis)] for axis in points.T)
    low, high = np.transpose([(axis.min(), axis.max()) if len(axis) else (0.0, 0.0) for axis in axes])
    return low, high


def fits_float32(points: np.ndarray, *, exactly: bool = False) -> bool:
    """Whether float32 keeps millimetres (if the unit is the metre) and a 100,000th of the cloud's size."""
    tolerance = 0 if exactly else min(5e-4, 1e-5 * np.ptp(finite_bounds(points), axis=0).max())
    return not any(
        (np.abs(points[block] - points[block].astype(np.float32)) > tolerance).any() for block in blocks(len(points))
    )
