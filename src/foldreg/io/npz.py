"""NumPy's `.npz`: named arrays, of which one holds the points."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from foldreg.cloud import AXES, COLOUR, NORMAL, Cloud, Native, stacked
from foldreg.errors import InputError
from foldreg.io import npy
from foldreg.io.arrays import is_per_point, named_arrays_cloud
from foldreg.io.attributes import unique_names
from foldreg.io.damage import check_memory, parsing
from foldreg.io.records import Columns

_POINT_KEYS = ("points", "xyz", "positions", "vertices", "pcd")
_FACE_KEYS = ("faces", "triangles")


def read(path: Path) -> Cloud:
    arrays = {}
    with parsing("zip data"), zipfile.ZipFile(path) as archive:
        check_memory(2 * sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            with archive.open(member) as file:
                arrays[member.filename.removesuffix(".npy")] = npy.load(file, member.file_size)
    faces = next((arrays.pop(key) for key in _FACE_KEYS if key in arrays), None)
    cloud = named_arrays_cloud(_take_points(arrays), arrays, faces)
    rest = {name: array for name, array in arrays.items() if not is_per_point(array, cloud)}
    return replace(cloud, native=Native("npz", len(cloud), rest, tuple(rest), grid_height=cloud.grid_height))


def _take_points(arrays: Columns) -> np.ndarray:
    if all(axis in arrays for axis in AXES) and len({arrays[axis].shape for axis in AXES}) == 1:
        return np.column_stack([arrays.pop(axis).reshape(-1) for axis in AXES])
    keys = [key for key in arrays if key.lower() in _POINT_KEYS]
    keys = keys or [
        key for key, array in arrays.items() if len(arrays) == 1 or (array.shape[-1:] == (3,) and array.ndim > 1)
    ]
    if len(keys) != 1:
        raise InputError(f"does not say which array holds the points ({', '.join(arrays)}); name that one points")
    return arrays.pop(keys[0])


def write(path: Path, cloud: Cloud) -> list[str]:
    arrays, attributes = {"points": cloud.points}, dict(cloud.attributes)
    for key, names in {"normals": NORMAL, "colors": COLOUR}.items():
        if (vectors := stacked(attributes, names)) is not None:
            arrays[key] = vectors
            attributes = {name: column for name, column in attributes.items() if name not in names}
    if (height := cloud.grid_height) > 1:
        arrays, attributes = (_as_images(part, height) for part in (arrays, attributes))
    if cloud.faces is not None:
        arrays["faces"] = cloud.faces
    if native := cloud.native_to("npz"):
        attributes |= native.data
    arrays |= zip(unique_names(attributes, [*arrays, *_POINT_KEYS, *_FACE_KEYS]), attributes.values(), strict=True)
    # np.savez would take an attribute called "file" for its own argument.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                npy_format.write_array(file, _without_objects(array), allow_pickle=False)
    lost = [f"face {name}" for name in cloud.face_attributes]
    return lost + ["polygons (they are cut into triangles)"] * (cloud.polygon_sizes is not None)


def _as_images(arrays: Columns, height: int) -> Columns:
    return {name: array.reshape(height, -1, *array.shape[1:]) for name, array in arrays.items()}


def _without_objects(array: np.ndarray) -> np.ndarray:
    """Python strings as NumPy's, which are all as long as the longest."""
    if not array.dtype.hasobject:
        return array
    check_memory(4 * array.size * max(len(str(item)) for item in array.flat))
    return array.astype(str)
