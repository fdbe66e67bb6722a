"""`.bin`: rows of float32 with no header, such as KITTI's x, y, z and intensity.

Other data sets use the same extension for three, five or six columns, so a layout is checked against the values.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from foldreg.cloud import AXES, COLOUR, Cloud, Native
from foldreg.errors import InputError
from foldreg.io.attributes import left_out, unique_names
from foldreg.io.records import Columns, axis_columns, fits_float32, split_points, write_records
from foldreg.io.streams import Stream, stream_records

_KITTI = (*AXES, "intensity")
_NUSCENES = (*_KITTI, "ring")
# By a part of the file's name. Waymo's and the rooms' are as MMDetection3D converts them.
_NAMED_LAYOUTS = {".pcd.bin": _NUSCENES, "nuscenes": _NUSCENES, "waymo": (*_KITTI, "elongation", "timestamp")}
_NAMED_LAYOUTS |= dict.fromkeys(("s3dis", "scannet", "sunrgbd"), (*AXES, *COLOUR))
_WIDTHS = range(3, 9)
_SAMPLE_VALUES = 21_000  # a multiple of each width
_HOW_TO_NAME = (
    'name every column, as in --columns x,y,z,intensity,ring (columns="x,y,z,intensity,ring" in foldreg.read)'
)


def read(path: Path, names: Sequence[str] = ()) -> Stream:
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(4 * _SAMPLE_VALUES)
    if start[:3] == b"CCB":
        raise InputError("is a CloudCompare project, not a KITTI sweep; export its cloud as PLY, LAS or E57")
    values = np.frombuffer(start, "<f4", len(start) // 4)
    roughness = {width: _roughness(values, width) for width in {*_WIDTHS, len(names) or 4} if size % (4 * width) == 0}
    if names:
        layout = tuple(unique_names(name or f"column_{index + 1}" for index, name in enumerate(names)))
        _check_given(layout, values, roughness)
    elif not (layout := next((known for known in _layouts(path) if _is_evident(known, values, roughness)), ())):
        raise InputError(f"is cut short, or its rows are not plainly KITTI's x, y, z and intensity; {_HOW_TO_NAME}")

    def assemble(columns: Columns) -> Cloud:
        points, attributes = split_points(columns)
        return Cloud(points, attributes, native=Native("raw_floats", len(points), layout))

    return stream_records(path, 0, _row(layout), size // (4 * len(layout)), assemble)


def _layouts(path: Path) -> list[tuple[str, ...]]:
    return [*(layout for part, layout in _NAMED_LAYOUTS.items() if part in path.name.lower()), _KITTI]


def _row(layout: tuple[str, ...]) -> np.dtype:
    return np.dtype([(name, "<f4") for name in layout])


def _roughness(values: np.ndarray, width: int) -> float:
    """How much values differ in rank from those a row later. With the true width, like is compared with like."""
    ranks = np.searchsorted(np.sort(values), values)
    return float(np.abs(ranks[width:] - ranks[:-width]).mean()) if len(values) > width else 0.0


def _is_evident(layout: tuple[str, ...], values: np.ndarray, roughness: dict[int, float]) -> bool:
    """Whether the values fit this layout, and plainly better than rows of any other width."""
    width = len(layout)
    if width not in roughness or not _are_coordinates(values, layout):
        return False
    fourth = values[3::width]
    is_reflectance = not (np.abs(fourth) > 1).any() and (np.abs(values[1::width]) > 1).any()  # unlike a coordinate
    for other in roughness.keys() - {width}:
        # Twice the width also compares like with like, and fits somewhat better where two lasers take turns.
        margin = 2 if other % width == 0 else np.inf if is_reflectance else 0.95
        if roughness[width] / margin > roughness[other]:
            return False
    return _is_intensity(fourth)


def _check_given(layout: tuple[str, ...], values: np.ndarray, roughness: dict[int, float]) -> None:
    """Unlike a table's, these names also give the width, so too few would scramble the rows."""
    width = len(layout)
    if width not in roughness:
        raise InputError(f"is cut short, or its rows are not of {width} float32 values; {_HOW_TO_NAME}")
    best = min(other for other in roughness if roughness[other] <= 1.05 * min(roughness.values()))
    margin = min(0.9 if best % width else 0.3, 1 - 4 / math.sqrt(len(values)))  # beyond what chance gives
    if roughness[best] < margin * roughness[width]:
        raise InputError(f"its rows seem to hold {best} values, not {width}; {_HOW_TO_NAME}")
    if not _are_coordinates(values, layout):
        raise InputError("does not hold float32 coordinates; save the points as .npy")


def _are_coordinates(values: np.ndarray, layout: tuple[str, ...]) -> bool:
    """Bytes of any other kind read as wildly large or small numbers."""
    sizes = np.abs(np.concatenate([values[layout.index(axis) :: len(layout)] for axis in AXES]))
    return bool(np.mean((sizes > 1e12) & np.isfinite(sizes)) <= 0.01)


def _is_intensity(values: np.ndarray) -> bool:
    return bool(np.mean((values < 0) | (values > 1e6) | ((values > 0) & (values < 1e-12))) <= 0.01)


def write(path: Path, stream: Stream) -> list[str]:
    """In the columns of the `.bin` file that the cloud came from, or else those that the name stands for."""
    if not fits_float32(stream.extremes().points):
        raise InputError("float32 cannot keep these coordinates to the millimetre; write .ply, .las or .e57")
    native, attributes = stream.head.native_to("raw_floats"), stream.head.attributes
    layout = native.data if native else _layouts(path)[0]
    kept = [name for name in layout if name in attributes and attributes[name].ndim == 1]
    kept = [name for name in kept if attributes[name].dtype.kind in "iuf"]
    if "intensity" in kept and not native and not _is_intensity(attributes["intensity"]):
        kept.remove("intensity")  # The file would not be known as KITTI's.
    with path.open("wb") as file:
        for chunk in stream.chunks():
            columns = axis_columns(chunk.points) | {name: chunk.attributes[name] for name in kept}
            write_records(file, [columns.get(name, np.zeros(len(chunk))) for name in layout], _row(layout))
    return left_out(attributes, kept)
