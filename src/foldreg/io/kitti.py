"""KITTI `.bin` sweeps: x, y, z and intensity in float32, with no header."""

from pathlib import Path

import numpy as np

from foldreg.cloud import AXES, Cloud
from foldreg.errors import InputError
from foldreg.io.attributes import left_out
from foldreg.io.records import fits_float32, map_file, split_points, write_records
from foldreg.io.streams import Stream, stream_records

_ROW = np.dtype([(name, "<f4") for name in (*AXES, "intensity")])


def read(path: Path) -> Stream:
    data = map_file(path)
    if data[:3] == b"CCB":
        raise InputError("is a CloudCompare project, not a KITTI sweep; export its cloud as PLY, LAS or E57")
    if len(data) % _ROW.itemsize:
        raise InputError("is cut short or not a KITTI sweep: its size is not a multiple of 16 bytes")
    stream = stream_records(path, 0, _ROW, len(data) // _ROW.itemsize, lambda columns: Cloud(*split_points(columns)))
    if not _is_intensity(stream.head.attributes["intensity"]):
        raise InputError("is not a KITTI sweep: its rows are not x, y, z and intensity in float32")
    return stream


def _is_intensity(values: np.ndarray) -> bool:
    """With no header, the sign of another layout is that coordinates or noise land among the intensities."""
    return bool(np.mean((values < 0) | (values > 1e6) | ((values > 0) & (values < 1e-12))) <= 0.01)


def write(path: Path, stream: Stream) -> list[str]:
    if not fits_float32(stream.extremes().points):
        raise InputError("KITTI's float32 cannot keep these coordinates to the millimetre; write .ply, .las or .e57")
    intensity = stream.head.attributes.get("intensity")
    kept = intensity is not None and intensity.ndim == 1 and intensity.dtype.kind in "iuf" and _is_intensity(intensity)
    with path.open("wb") as file:
        for chunk in stream.chunks():
            intensity = chunk.attributes["intensity"] if kept else np.zeros(len(chunk))
            write_records(file, [*chunk.points.T, intensity], _ROW)
    return left_out(stream.head.attributes, ["intensity"] * kept)
