"""E57, through pye57's binding of libE57Format. Its scans become one cloud, each placed by its pose.

pye57's own reader drops invalid rows and unknown fields, and its writer stores float32, so both are bypassed.
"""

import re
import uuid
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from foldreg.cloud import AXES, COLOUR, NORMAL, Cloud, CoordinateSystem, Native, stacked
from foldreg.errors import InputError, require_extra
from foldreg.geometry.transforms import apply_transform, invert, rigid
from foldreg.io.attributes import (
    full_colour,
    narrowed,
    numeric,
    renamed,
    scalars,
    spread,
    with_colour_bits,
    with_usual_names,
)
from foldreg.io.damage import check_count, parsing
from foldreg.io.moving import turn_normals
from foldreg.io.records import Columns, blocks, finite_bounds, join_blocks

pye57 = require_extra("pye57", "e57")
libe57 = pye57.libe57

_BLOCK_POINTS = 250_000
_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_FIELDS = dict(
    zip(
        COLOUR + NORMAL,
        ("colorRed", "colorGreen", "colorBlue", "nor:normalX", "nor:normalY", "nor:normalZ"),
        strict=True,
    )
)
_FIELDS |= {name: name for name in ("intensity", "rowIndex", "columnIndex", "returnIndex", "returnCount", "timeStamp")}
_FIELDS |= {name: name for name in ("isIntensityInvalid", "isColorInvalid", "isTimeStampInvalid")}
_NAMESPACES = {"nor": "http://www.libe57.org/E57_NOR_surface_normals.txt", "foldreg": "urn:foldreg:attributes"}
_REWRITTEN = ("points", "pose", "cartesianBounds", "sphericalBounds", "pointGroupingSchemes")


def read(path: Path) -> Cloud:
    with path.open("rb") as file:
        start = file.read(24)
    if not start.startswith(b"ASTM-E57"):
        raise InputError('is not an E57 file: it does not start with "ASTM-E57"')
    if len(start) < 24 or int.from_bytes(start[16:], "little") > path.stat().st_size:
        raise InputError("is cut short: it is smaller than its header says")
    with parsing("E57 data"), pye57.E57(str(path)) as e57:
        root = _to_python(e57.root)
        scans = [index for index in range(e57.scan_count) if e57.data3d[index]["points"].childCount()]
        if not scans:
            raise InputError("holds no points")
        details = [root["data3D"][index] for index in scans]
        poses = np.array([_pose_matrix(scan.get("pose", {})) for scan in details])
        parts = [_placed(_read_fields(e57, index), pose) for index, pose in zip(scans, poses, strict=True)]

    examples = {name: column[:0].copy() for part in parts for name, column in part.items()}
    for index, part in enumerate(parts):
        rows = len(part[""])
        part |= {name: np.zeros(rows, example.dtype) for name, example in examples.items() if name not in part}
        if len(parts) > 1:
            part["scan"] = np.full(rows, index, np.min_scalar_type(len(parts)))
    columns = join_blocks(parts)
    points, wkt, has_images = columns.pop(""), root.get("coordinateMetadata"), bool(root.get("images2D"))
    details = [{key: value for key, value in scan.items() if key not in _REWRITTEN} for scan in details]
    native = Native(
        "e57", len(points), (details, has_images), ("the scans' names and details",) + ("images",) * has_images
    )
    return Cloud(points, columns, scan_poses=poses, crs=CoordinateSystem(wkt) if wkt else None, native=native)


def _to_python(node: Any) -> Any:
    """A node as dicts, lists and values; None for bulk data. Extensions' entries are left out."""
    if isinstance(node, libe57.StructureNode):
        return {name: _to_python(node[name]) for name in pye57.utils.get_fields(node) if ":" not in name}
    if isinstance(node, libe57.VectorNode):
        return [_to_python(node[index]) for index in range(node.childCount())]
    if isinstance(node, libe57.ScaledIntegerNode):
        return node.scaledValue()
    return node.value() if hasattr(node, "value") else None


def _to_node(file: Any, value: Any) -> Any:
    """The reverse of `_to_python`."""
    if isinstance(value, dict):
        node = libe57.StructureNode(file)
        for name, child in value.items():
            if child is not None:
                node.set(name, _to_node(file, child))
        return node
    if isinstance(value, list):
        node = libe57.VectorNode(file, True)
        for child in value:
            node.append(_to_node(file, child))
        return node
    return {str: libe57.StringNode, int: libe57.IntegerNode, float: libe57.FloatNode}[type(value)](file, value)


def _pose_matrix(pose: dict[str, dict[str, float]]) -> np.ndarray:
    quaternion = [pose.get("rotation", {}).get(part, 0) for part in "xyzw"]
    rotation = Rotation.from_quat(quaternion).as_matrix() if any(quaternion) else np.eye(3)
    return rigid(rotation, np.array([pose.get("translation", {}).get(axis, 0) for axis in AXES]))


def _buffers(file: Any, types: dict[str, str], rows: int) -> tuple[Columns, Any]:
    """Arrays for a block of these fields, and the library's handle on them."""
    arrays = {name: np.empty(min(rows, _BLOCK_POINTS), kind) for name, kind in types.items()}
    buffers = libe57.VectorSourceDestBuffer()
    for name, array in arrays.items():
        buffers.append(libe57.SourceDestBuffer(file, name, array, len(array), True, True))
    return arrays, buffers


def _read_fields(e57: Any, index: int) -> Columns:
    points = e57.data3d[index]["points"]
    prototype = libe57.StructureNode(points.prototype())
    types = {}
    for name in pye57.utils.get_fields(prototype):
        node = prototype[name]
        if isinstance(node, libe57.IntegerNode):
            types[name] = "q"
        elif isinstance(node, libe57.FloatNode | libe57.ScaledIntegerNode):
            types[name] = "f" if isinstance(node, libe57.FloatNode) and node.precision() == libe57.E57_SINGLE else "d"
    arrays, buffers = _buffers(e57.image_file, types, points.childCount())
    reader, parts = points.reader(buffers), []
    try:
        while rows := reader.read():
            parts.append(
                {name: np.array(narrowed(a[:rows]) if types[name] == "q" else a[:rows]) for name, a in arrays.items()}
            )
    finally:
        reader.close()
    fields = join_blocks(parts)
    check_count(points.childCount(), len(next(iter(fields.values()))))
    return fields


def _placed(fields: Columns, pose: np.ndarray) -> Columns:
    """A scan's attributes in the file's frame, and its points under the empty name."""
    points, state = stacked(fields, _CARTESIAN), fields.get("cartesianInvalidState")
    if points is None:
        if (spherical := stacked(fields, _SPHERICAL)) is None:
            raise InputError("has a scan with no coordinates")
        points = pye57.utils.convert_spherical_to_cartesian(spherical.astype(np.float64))
        state = fields.get("sphericalInvalidState")
    points = points.astype(np.float64, copy=False)
    at_scanner = ~points.any(axis=1)
    # Once the pose has moved them, a pile of invalid returns at the scanner would pass for real points.
    if np.count_nonzero(at_scanner) > 1 and pose[:3, 3].any():
        points[at_scanner] = np.nan
    if state is not None:
        points[state != 0] = np.nan
    kept = {name: column for name, column in fields.items() if not name.startswith(("cartesian", "spherical"))}
    attributes = with_usual_names(renamed(kept, (name.rpartition(":")[2] for name in kept)))
    return turn_normals(attributes, pose) | {"": apply_transform(pose, points)}


def write(path: Path, cloud: Cloud) -> list[str]:
    lost: list[str] = []
    attributes = scalars(numeric(cloud.attributes, lost))
    if (colours := stacked(attributes, COLOUR)) is not None:
        attributes = with_colour_bits(attributes, 16 if full_colour(colours) > 255 else 8, lost, cloud)
    poses = np.eye(4)[None] if cloud.scan_poses is None else cloud.scan_poses
    scans = attributes.pop("scan", None) if len(poses) > 1 else None
    poses = poses[:1] if scans is None else poses
    native = cloud.native_to("e57")
    details, had_images = native.data if native else ([{}] * len(poses), False)
    lost += ["images"] * had_images
    if cloud.crs and not cloud.crs.wkt:
        lost.append("the coordinate system")

    file = libe57.ImageFile(str(path), "w")
    try:
        for prefix, address in {"": libe57.E57_V1_0_URI, **_NAMESPACES}.items():
            file.extensionsAdd(prefix, address)
        header = {"formatName": "ASTM E57 3D Imaging Data File", "guid": _guid(), "versionMajor": 1, "versionMinor": 0}
        header |= {"coordinateMetadata": cloud.crs.wkt if cloud.crs else "", "data3D": [], "images2D": []}
        for name, value in header.items():
            file.root().set(name, _to_node(file, value))
        for index, pose in enumerate(poses):
            rows = slice(None) if scans is None else np.flatnonzero(scans == index)
            if len(points := cloud.points[rows]):
                _write_scan(
                    file, points, {name: column[rows] for name, column in attributes.items()}, pose, details[index]
                )
        file.close()
    except libe57.E57Exception as error:
        raise InputError(f"cannot be written: {str(error).splitlines()[0]}") from error
    finally:
        file.cancel()  # It does nothing once the file is closed.
    return lost


def _guid() -> str:
    return f"{{{uuid.uuid4()}}}"


def _write_scan(file: Any, points: np.ndarray, attributes: Columns, pose: np.ndarray, details: dict[str, Any]) -> None:
    local = apply_transform(rigid(pose[:3, :3].T, np.zeros(3)), points - pose[:3, 3])
    invalid = ~np.isfinite(local).all(axis=1)
    low, high = finite_bounds(local)
    local[invalid] = 0
    attributes = turn_normals(attributes, invert(pose))
    names = (_FIELDS.get(name) or "foldreg:" + re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII) for name in attributes)
    fields = spread(_CARTESIAN, local) | renamed(attributes, names)
    if invalid.any():
        fields["cartesianInvalidState"] = invalid * np.uint8(2)

    prototype = libe57.StructureNode(file)
    for name, column in fields.items():
        prototype.set(name, _field_node(file, name, column))
    scan = _to_node(file, _limits(fields) | details | {"guid": _guid()} | _placement(pose, low, high))
    scan.set("points", libe57.CompressedVectorNode(file, prototype, libe57.VectorNode(file, True)))
    file.root()["data3D"].append(scan)

    types = {name: "d" if column.dtype.kind == "f" else "q" for name, column in fields.items()}
    arrays, buffers = _buffers(file, types, len(local))
    writer = scan["points"].writer(buffers)
    try:
        for block in blocks(len(local), _BLOCK_POINTS):
            rows = len(local[block])
            for name, column in fields.items():
                arrays[name][:rows] = column[block]
            writer.write(rows)
    finally:
        writer.close()


def _field_node(file: Any, name: str, column: np.ndarray) -> Any:
    if column.dtype.kind == "f":
        return libe57.FloatNode(file, 0.0, libe57.E57_SINGLE if column.dtype == np.float32 else libe57.E57_DOUBLE)
    high = np.iinfo(column.dtype).max if name.startswith("color") else max(1, int(column.max()))
    return libe57.IntegerNode(file, 0, min(0, int(column.min())), high)


def _limits(fields: Columns) -> dict[str, Any]:
    """The ranges by which viewers scale colours and intensities."""
    limits: dict[str, Any] = {}
    if all(_FIELDS[name] in fields for name in COLOUR):
        ends = {"Minimum": 0, "Maximum": int(np.iinfo(fields["colorRed"].dtype).max)}
        limits["colorLimits"] = {_FIELDS[name] + end: value for name in COLOUR for end, value in ends.items()}
    if "intensity" in fields:
        (low,), (high,) = finite_bounds(fields["intensity"][:, None].astype(np.float64))
        limits["intensityLimits"] = {"intensityMinimum": float(low), "intensityMaximum": float(high)}
    return limits


def _placement(pose: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, Any]:
    x, y, z, w = Rotation.from_matrix(pose[:3, :3]).as_quat().tolist()
    ends = {"Minimum": low.tolist(), "Maximum": high.tolist()}
    return {
        "pose": {
            "rotation": {"w": w, "x": x, "y": y, "z": z},
            "translation": dict(zip(AXES, pose[:3, 3].tolist(), strict=True)),
        },
        "cartesianBounds": {axis + end: values[i] for i, axis in enumerate(AXES) for end, values in ends.items()},
    }
