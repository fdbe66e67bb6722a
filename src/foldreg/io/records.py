"""Moving between packed binary rows and named columns, for the formats that store rows."""

import mmap
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from foldreg.cloud import AXES
from foldreg.errors import InputError

Columns = dict[str, np.ndarray]

# Few enough that a block stays in the cache while each of its columns is copied.
_BLOCK_ROWS = 16384


def blocks(rows: int) -> Iterator[slice]:
    """Slices that cover `rows` rows a small block at a time."""
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, rows, _BLOCK_ROWS))


def map_file(path: Path) -> mmap.mmap:
    """A file's bytes, read from the disk only as they are used."""
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def cut_short(claimed: int, held: int | None, what: str = "points") -> InputError:
    """The error for a file that ends before its header says it does."""
    holds = "fewer" if held is None else f"only {held:,}"
    return InputError(f"is cut short: its header claims {claimed:,} {what}, but it holds {holds}")


def view_records(data: memoryview, dtype: np.dtype, count: int, what: str = "points") -> np.ndarray:
    """The first `count` rows of `data`, without a copy."""
    if count * dtype.itemsize > len(data):
        raise cut_short(count, len(data) // dtype.itemsize, what)
    return np.frombuffer(data, dtype, count)


def check_nothing_follows(rest: memoryview) -> None:
    """Refuse leftover data, the sign of a header that misdescribes the rows. Padding is fine."""
    if re.search(rb"[^\0\s]", rest):
        raise InputError("is damaged: it holds more data than its header describes")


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
    for block in blocks(len(points)):
        for name, copy in copies.items():
            copy[block] = columns[name][block]
    return points, attributes


def axis_columns(points: np.ndarray) -> Columns:
    """Views of (N, 3) points as x, y and z."""
    return dict(zip(AXES, points.T, strict=True))


def record_type(columns: Mapping[str, np.ndarray], **types: str) -> np.dtype:
    """The packed little-endian row that holds these columns; `types` overrides the type of some."""
    fields = [(name, types.get(name, column.dtype), column.shape[1:]) for name, column in columns.items()]
    return np.dtype(fields).newbyteorder("<")


def write_records(file: BinaryIO, columns: Mapping[str, np.ndarray], dtype: np.dtype) -> None:
    """Write columns as packed rows."""
    for block in blocks(len(next(iter(columns.values())))):
        file.write(np.rec.fromarrays([column[block] for column in columns.values()], dtype=dtype).tobytes())


def fits_float32(points: np.ndarray) -> bool:
    """Whether float32 keeps millimetres (if the unit is the metre) and a 100,000th of the cloud's size."""
    error, low, high = 0.0, np.full(3, np.inf), np.full(3, -np.inf)
    for block in blocks(len(points)):
        axes = np.ascontiguousarray(points[block].T)
        finite = np.isfinite(axes)
        with np.errstate(over="ignore", invalid="ignore"):
            error = max(error, np.abs(axes - axes.astype(np.float32)).max(initial=0, where=finite))
        low = np.minimum(low, axes.min(axis=1, initial=np.inf, where=finite))
        high = np.maximum(high, axes.max(axis=1, initial=-np.inf, where=finite))
    return bool(error == 0 or error <= min(5e-4, 1e-5 * (high - low).max()))
