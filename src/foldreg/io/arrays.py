"""Clouds from what is already in memory: lists, arrays, tensors, and Open3D or trimesh objects."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foldreg.cloud import COLOUR, NORMAL, WITHHELD, Cloud, Native
from foldreg.errors import InputError
from foldreg.io.attributes import spread, with_usual_names
from foldreg.io.columns import check_one_unit, column_names, names_axes, table_cloud
from foldreg.io.meshes import triangulate
from foldreg.io.records import Columns, columns_of, split_points

_MOST_COLUMNS = 32
_VECTOR_KEYS = {"normals": NORMAL, "colors": COLOUR, "colours": COLOUR, "rgb": COLOUR}


def to_array(values: Any) -> np.ndarray:
    """A NumPy array from a list, an array or a tensor on any device, without a copy where that can be."""
    if hasattr(values, "detach"):  # PyTorch. NumPy has no bfloat16.
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    elif hasattr(values, "cpu"):  # An Open3D tensor.
        values = values.cpu().numpy()
    elif isinstance(values, np.ndarray) and hasattr(values, "mask"):
        return np.ma.filled(values.astype(np.float64), np.nan)
    try:
        return np.asarray(values)
    except ValueError, TypeError:
        raise InputError("is not an (N, 3) array: its rows differ in length or are not numbers") from None


def array_cloud(array: np.ndarray, names: Sequence[str] = ()) -> Cloud:
    """A Cloud from an (N, 3) or (H, W, 3) array, one with more columns, or one with fields x, y and z."""
    if not array.size:
        raise InputError("holds no points")
    if array.ndim == 3 and array.shape[2] == 3 and len(array) > 1 and not array.dtype.names:
        if array.dtype == np.uint8:
            raise InputError(f"has shape {array.shape} in bytes, so it is a picture, not points")
        return organised(array_cloud(array.reshape(-1, 3), names), len(array))
    if array.dtype.names:
        points, attributes = split_points(columns_of(array.reshape(-1)))
        return Cloud(points, with_usual_names(attributes))
    if array.dtype.kind not in "iuf":
        raise InputError(f"holds {array.dtype.name} values, not real numbers")
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    if (
        array.ndim != 2
        or not (2 if names else 3) <= array.shape[1] <= _MOST_COLUMNS
        or array.shape[1] > max(3, len(array))
    ):
        hint = "; transpose it" if array.ndim == 2 and len(array) in (3, 4) else ""
        raise InputError(f"has shape {array.shape}, not (N, 3){hint}")
    if array.shape[1] == 3 and not names:
        return Cloud(np.ascontiguousarray(array, np.float64))
    return table_cloud(list(array.T), names)


def organised(cloud: Cloud, height: int) -> Cloud:
    """The cloud as the pixels of an image with `height` rows."""
    return replace(cloud, native=Native("image", len(cloud), None, grid_height=height))


def named_arrays_cloud(points: np.ndarray, others: Mapping[str, np.ndarray], faces: np.ndarray | None) -> Cloud:
    """A Cloud from its points and faces, and those of the `others` that have a row for each point."""
    cloud = array_cloud(points)
    attributes: Columns = dict(cloud.attributes)
    for name, array in others.items():
        if not is_per_point(array, cloud):
            continue
        array = array if len(array) == len(cloud) else array.reshape(len(cloud), *array.shape[2:])
        if name in _VECTOR_KEYS and array.shape[1:] in ((3,), (4,)):
            attributes |= spread((*_VECTOR_KEYS[name], "alpha"), array)
        else:
            attributes[name] = array[:, 0] if array.shape[1:] == (1,) else array
    triangles, polygon_sizes = (None, None) if faces is None or not faces.size else triangulate(faces, len(cloud))
    return replace(cloud, attributes=with_usual_names(attributes), faces=triangles, polygon_sizes=polygon_sizes)


def is_per_point(array: np.ndarray, cloud: Cloud) -> bool:
    """Whether an array has a row for each point, or a pixel for each of an organised cloud's."""
    height = cloud.grid_height
    return array.shape[:1] == (len(cloud),) or (height > 1 and array.shape[:2] == (height, len(cloud) // height))


def object_cloud(source: Any) -> Cloud:
    """A Cloud from an object of another library, known by its attributes so that the library is never imported."""
    if isinstance(source, np.ndarray | list | tuple):
        return array_cloud(to_array(source))
    if hasattr(source, "point_step"):  # A PointCloud2 message of ROS.
        from foldreg.io.messages import message_cloud

        return message_cloud(source)
    if hasattr(source, "to_geometry"):  # A trimesh scene.
        source = source.to_geometry()
    if hasattr(source, "to_legacy"):  # Open3D's tensor geometry.
        arrays = {name: to_array(tensor) for name, tensor in _first(source, "point", "vertex").items()}
        triangles = getattr(source, "triangle", {})
        faces = to_array(triangles["indices"]) if "indices" in triangles else None
        return named_arrays_cloud(arrays.pop("positions", np.empty(0)), arrays, faces)
    points = _first(source, "xyz", "points", "vertices")  # laspy's `points` are unscaled integers.
    if points is None:
        if not hasattr(source, "__array__") and not hasattr(source, "__len__"):
            raise InputError(f"is a {type(source).__name__}, not a path, an array of points or a cloud")
        return array_cloud(to_array(source), _frame_names(source))
    visual = getattr(source, "visual", None)
    if visual is None:
        others = {
            "normals": _first(source, "normals", "vertex_normals"),
            "colors": _first(source, "colors", "vertex_colors"),
        }
    else:  # trimesh makes up normals and colours when asked for any that it does not have.
        others = {"colors": visual.vertex_colors if visual.kind == "vertex" else None}
    if hasattr(source, "point_format"):  # laspy
        others[WITHHELD] = source.withheld
    faces = _first(source, "faces", "triangles")
    arrays = {name: to_array(values) for name, values in others.items() if values is not None}
    return named_arrays_cloud(to_array(points), arrays, None if faces is None else to_array(faces))


def _frame_names(source: Any) -> list[str]:
    """Our names for a data frame's columns; none where they are only numbered."""
    headings = [str(heading) for heading in getattr(source, "columns", ())]
    if all(re.fullmatch(r"(column_)?\d+", heading) for heading in headings):
        return []
    if not names_axes(names := column_names(headings)):
        raise InputError(f"its columns ({', '.join(headings)}) do not name x, y and z; rename them, or pass an array")
    check_one_unit(headings, names)
    return names


def _first(source: Any, *names: str) -> Any:
    """The first of these attributes that `source` has, or None."""
    return next((getattr(source, name) for name in names if hasattr(source, name)), None)
