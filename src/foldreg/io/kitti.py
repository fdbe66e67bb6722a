"""KITTI `.bin` sweeps: x, y, z and intensity in float32, with no header."""

from pathlib import Path

import numpy as np

from foldreg.cloud import Cloud
from foldreg.errors import InputError
from foldreg.io.records import columns_of, map_file, split_points

_ROW = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity")])


def read(path: Path) -> Cloud:
    data = map_file(path)
    if len(data) % _ROW.itemsize:
        raise InputError("is cut short or not a KITTI sweep: its size is not a multiple of 16 bytes")
    return Cloud(*split_points(columns_of(np.frombuffer(data, _ROW))))
