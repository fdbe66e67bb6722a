"""Leica's PTX: one or more scans as text, each a grid of points under its scanner's pose."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from foldreg.cloud import COLOUR, Cloud
from foldreg.errors import InputError
from foldreg.geometry.transforms import apply_transform
from foldreg.io import streams
from foldreg.io.attributes import fits, spread
from foldreg.io.damage import check_count, parsing
from foldreg.io.moving import nearest_rigid
from foldreg.io.records import Columns
from foldreg.io.stations import chosen_stations
from foldreg.io.streams import Stream

_HEADER_LINES = 10
_VALUES_WITH_COLOUR = 7


class _Station(NamedTuple):
    columns: int
    rows: int
    pose: np.ndarray
    values: int  # in each point's line
    start: int  # where its points begin in the file


def station_names(path: Path) -> list[str]:
    """The format gives them none."""
    return [""] * len(_stations_in(path))


def read(path: Path, station: str | int | None = None) -> Stream:
    stations = [_stations_in(path)[number] for number in chosen_stations(station_names(path), station)]
    count = sum(station.columns * station.rows for station in stations)
    if not count:
        raise InputError("holds no points")
    poses = nearest_rigid(np.array([station.pose for station in stations]))
    most_values = max(station.values for station in stations)

    def chunks(_attributes: bool) -> Iterator[Cloud]:
        with path.open(encoding="utf-8-sig", errors="replace") as file, parsing("rows of numbers"):
            for number, (columns, rows, pose, _, place) in enumerate(stations):
                file.seek(place)
                lines = filter(str.strip, file)
                for start in range(0, columns * rows, streams.CHUNK_ROWS):
                    places = np.arange(start, min(start + streams.CHUNK_ROWS, columns * rows))
                    table = np.loadtxt(islice(lines, len(places)), comments=None, ndmin=2)
                    check_count(len(places), len(table))
                    attributes = _appearance(np.pad(table, [(0, 0), (0, most_values - table.shape[1])]))
                    attributes["columnIndex"], attributes["rowIndex"] = np.divmod(places.astype(np.uint32), rows)
                    if len(stations) > 1:
                        attributes["scan"] = np.full(len(table), number, np.min_scalar_type(len(stations)))
                    local = np.where(table[:, :3].any(axis=1, keepdims=True), table[:, :3], np.nan)  # 0 0 0: no return
                    yield Cloud(apply_transform(pose, local), attributes, scan_poses=poses)

    return Stream.start(count, chunks)


def _stations_in(path: Path) -> list[_Station]:
    """Those with points. Finding them takes a pass over the file, so one pass serves the reading of each."""
    status = path.stat()
    return _indexed(path.resolve(), (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=8)
def _indexed(path: Path, _state: tuple[int, ...]) -> list[_Station]:
    with path.open(encoding="utf-8-sig", errors="replace") as file, parsing("PTX headers"):
        return [station for station in _stations(file) if station.values]


def _stations(file: TextIO) -> Iterator[_Station]:
    """A header is the grid's size, the scanner's place and axes, and the same again as a 4x4 for row vectors."""
    lines = filter(str.strip, iter(file.readline, ""))  # iterating the file itself would disable `tell`
    while header := list(islice(lines, _HEADER_LINES)):
        if len(header) < _HEADER_LINES:
            raise InputError("is cut short or not a PTX file: a scan's header has fewer than ten lines")
        columns, rows, pose = int(header[0]), int(header[1]), np.loadtxt(header[6:]).reshape(4, 4).T
        if min(columns, rows) < 0 or not np.isfinite(pose).all() or not np.allclose(pose[3], [0, 0, 0, 1]):
            raise InputError("is damaged: a scan's header has no usable size or pose")
        start, points = file.tell(), islice(lines, columns * rows)
        values = len(next(points, "").split())
        check_count(columns * rows, bool(values) + sum(1 for _ in points))
        if values and values not in (3, 4, _VALUES_WITH_COLOUR):
            raise InputError(f"has points of {values} values, where PTX has x y z, an intensity and perhaps a colour")
        yield _Station(columns, rows, pose, values, start)


def _appearance(table: np.ndarray) -> Columns:
    """The intensity and colour after x, y and z."""
    attributes = spread(("intensity",), table[:, 3:4].astype(np.float32))
    if not fits(colours := table[:, 4:], 0, 255):
        raise InputError("has colours that are not whole numbers up to 255")
    return attributes | spread(COLOUR, colours.astype(np.uint8))
