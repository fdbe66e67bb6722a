"""NumPy's `.npy`: one array, with a row for each point. Pickled data is never loaded."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from foldreg.cloud import Cloud, Native
from foldreg.errors import InputError
from foldreg.io.arrays import array_cloud
from foldreg.io.attributes import check_doubles, numeric, scalars
from foldreg.io.damage import check_count, parsing
from foldreg.io.formats import GRID
from foldreg.io.records import axis_columns


def load(file: IO[bytes], size: int) -> np.ndarray:
    """The array in a stream of `size` bytes, once its header is seen to agree with that size."""
    if file.read(len(npy_format.MAGIC_PREFIX)) != npy_format.MAGIC_PREFIX:
        raise InputError("is not a NumPy array file")
    with parsing("NumPy data"):
        file.seek(0)
        is_old = npy_format.read_magic(file) == (1, 0)
        shape, _, dtype = (npy_format.read_array_header_1_0 if is_old else npy_format.read_array_header_2_0)(file)
        if dtype.hasobject:
            raise InputError("holds pickled Python objects, which are not safe to load; save plain arrays")
        if row_size := math.prod(shape[1:]) * dtype.itemsize:
            check_count(shape[0] if shape else 1, (size - file.tell()) // row_size)
        file.seek(0)
        return npy_format.read_array(file, allow_pickle=False)


def read(path: Path, names: Sequence[str] = ()) -> Cloud:
    with path.open("rb") as file:
        array = load(file, path.stat().st_size)
    cloud = array_cloud(array, names)
    return replace(cloud, native=Native("npy", len(cloud), bool(array.dtype.names), grid_height=cloud.grid_height))


def write(path: Path, cloud: Cloud) -> list[str]:
    lost: list[str] = []
    native = cloud.native_to("npy")
    attributes = scalars(numeric(cloud.attributes, lost))
    columns = axis_columns(cloud.points) | attributes
    if native and native.data:
        fields = [(name, column.dtype) for name, column in columns.items()]
        array: np.ndarray = np.rec.fromarrays(list(columns.values()), dtype=fields)
    else:
        array = np.column_stack(list(columns.values())) if attributes else cloud.points
        check_doubles(attributes, lost)
        if cloud.grid_height > 1 and not attributes:
            array = array.reshape(cloud.grid_height, -1, 3)
        if attributes and not native:
            lost.append(f"the names of the columns ({' '.join(columns)})")
    lost += [GRID] * (cloud.grid_height > 1 and array.ndim < 3)
    with path.open("wb") as file:
        np.save(file, array, allow_pickle=False)
    return lost
