"""E57, through pye57's binding of libE57Format. Its scans become one cloud, each placed by its pose.

pye57's own reader drops invalid rows and unknown fields, and its writer stores float32, so both are bypassed.
"""

import re
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from foldreg.cloud import AXES, COLOUR, NORMAL, WITHHELD, Cloud, CoordinateSystem, Native, stacked
from foldreg.errors import InputError, require_extra
from foldreg.geometry.transforms import apply_transform, invert, rigid
from foldreg.io import streams
from foldreg.io.atomic import finding_cause
from foldreg.io.attributes import (
    check_doubles,
    fits,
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
from foldreg.io.moving import rotate_normals
from foldreg.io.records import Columns, blocks, finite_bounds
from foldreg.io.stations import chosen_stations
from foldreg.io.streams import Stream

pye57 = require_extra("pye57", "e57")
libe57 = pye57.libe57

_POSITION = ("cartesian", "spherical")
_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_INVALID = "cartesianInvalidState"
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
_REWRITTEN = ("points", "pose", "cartesianBounds", "sphericalBounds", "pointGroupingSchemes", "colorLimits")


def station_names(path: Path) -> list[str]:
    _check_start(path)
    with parsing("E57 data"), pye57.E57(str(path)) as e57:
        return list(_scans_with_points(e57).values())


def _scans_with_points(e57: Any) -> dict[int, str]:
    """Their names by their indices."""
    scans = ((index, e57.data3d[index]) for index in range(e57.scan_count))
    return {
        index: str(_to_python(scan["name"])) if scan.isDefined("name") else ""
        for index, scan in scans
        if scan["points"].childCount()
    }


def _check_start(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(24)
    if not start.startswith(b"ASTM-E57"):
        raise InputError('is not an E57 file: it does not start with "ASTM-E57"')
    if len(start) < 24 or int.from_bytes(start[16:], "little") > path.stat().st_size:
        raise InputError("is cut short: it is smaller than its header says")


def read(path: Path, station: str | int | None = None) -> Stream:
    _check_start(path)
    with parsing("E57 data"), pye57.E57(str(path)) as e57:
        root = _to_python(e57.root)
        if not (names := _scans_with_points(e57)):
            raise InputError("holds no points")
        scans = [list(names)[number] for number in chosen_stations(list(names.values()), station)]
        details = [root["data3D"][index] for index in scans]
        poses = np.array([_pose_matrix(scan.get("pose", {})) for scan in details])
        count = sum(e57.data3d[index]["points"].childCount() for index in scans)
        layouts = [_field_types(e57.data3d[index]["points"]) for index in scans]
        ranges = [_colour_ranges(scan, e57.data3d[index]["points"]) for scan, index in zip(details, scans, strict=True)]
    is_shallow = all(1 < high - low <= 255 for own in ranges for low, high in own.values())
    colour_type = np.uint8 if is_shallow else np.uint16

    # The scans need not have the same fields.
    types: dict[str, np.dtype] = {}
    for layout, own in zip(layouts, ranges, strict=True):
        empty = _full_range({name: np.empty(0, kind) for name, kind in layout.items()}, own, colour_type)
        for name, column in _attributes(empty, np.eye(4)).items():
            types[name] = np.promote_types(column.dtype, types.get(name, column.dtype))
    wkt, has_images = root.get("coordinateMetadata"), bool(root.get("images2D"))
    crs = CoordinateSystem(wkt) if wkt else None
    details = [{key: value for key, value in scan.items() if key not in _REWRITTEN} for scan in details]
    contents = ("the scans' names and details",) + ("images",) * has_images

    def chunks(attributes: bool) -> Iterator[Cloud]:
        with parsing("E57 data"), pye57.E57(str(path)) as e57:
            for number, (index, pose, layout) in enumerate(zip(scans, poses, layouts, strict=True)):
                needed = (name for name in layout if name.startswith(_POSITION) or name.endswith(f":{WITHHELD}"))
                wanted = layout if attributes else {name: layout[name] for name in needed}
                for fields in _read_fields(e57, index, wanted):
                    points, found = (
                        _placed(fields, pose),
                        _attributes(_full_range(fields, ranges[number], colour_type), pose),
                    )
                    columns = {
                        name: found.get(name, np.zeros(len(points))).astype(kind)
                        for name, kind in types.items()
                        if attributes or name == WITHHELD
                    }
                    if len(scans) > 1:
                        columns["scan"] = np.full(len(points), number, np.min_scalar_type(len(scans)))
                    native = Native("e57", len(points), (details, has_images), contents)
                    yield Cloud(points, columns, scan_poses=poses, crs=crs, native=native)

    return Stream.start(count, chunks)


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
    arrays = {name: np.empty(min(rows, streams.CHUNK_ROWS), kind) for name, kind in types.items()}
    buffers = libe57.VectorSourceDestBuffer()
    for name, array in arrays.items():
        buffers.append(libe57.SourceDestBuffer(file, name, array, len(array), True, True))
    return arrays, buffers


def _field_types(points: Any) -> dict[str, np.dtype]:
    """The narrowest type that holds each numeric field of a scan."""
    prototype = libe57.StructureNode(points.prototype())
    types = {}
    for name in pye57.utils.get_fields(prototype):
        node = prototype[name]
        if isinstance(node, libe57.IntegerNode):
            types[name] = narrowed(np.array([node.minimum(), node.maximum()])).dtype
        elif isinstance(node, libe57.FloatNode | libe57.ScaledIntegerNode):
            is_single = isinstance(node, libe57.FloatNode) and node.precision() == libe57.E57_SINGLE
            types[name] = np.dtype("f" if is_single else "d")
    return types


def _colour_ranges(scan: dict[str, Any], points: Any) -> dict[str, tuple[float, float]]:
    """The values of black and of full brightness in each colour field: the scan's limits, or else the field's own."""
    prototype, limits = libe57.StructureNode(points.prototype()), scan.get("colorLimits", {})
    ranges = {}
    for name in filter(prototype.isDefined, (_FIELDS[channel] for channel in COLOUR)):
        node, stated = prototype[name], (limits.get(f"{name}Minimum", 0), limits.get(f"{name}Maximum", 0))
        is_integer = isinstance(node, libe57.IntegerNode)
        # Limits of 1, or beyond what its integers can hold, were copied from another file.
        if stated[0] < stated[1] and not (is_integer and not 1 < stated[1] <= node.maximum()):
            ranges[name] = stated
        elif is_integer and node.minimum() == 0 and 255 <= node.maximum() <= 65535:
            ranges[name] = (0, node.maximum())
    return ranges


def _full_range(fields: Columns, ranges: dict[str, tuple[float, float]], kind: type[np.unsignedinteger]) -> Columns:
    """The fields with each colour stretched from its range to that of `kind`."""
    shares = {
        name: (fields[name] - float(low)) / (high - low) for name, (low, high) in ranges.items() if name in fields
    }
    top = np.iinfo(kind).max
    return fields | {
        name: np.rint(np.nan_to_num(share).clip(0, 1) * top).astype(kind) for name, share in shares.items()
    }


def _read_fields(e57: Any, index: int, types: dict[str, np.dtype]) -> Iterator[Columns]:
    """A scan's fields, a chunk at a time."""
    points = e57.data3d[index]["points"]
    codes: dict[str, str] = {name: kind.char if kind.kind == "f" else "q" for name, kind in types.items()}
    arrays, buffers = _buffers(e57.image_file, codes, points.childCount())
    reader, held = points.reader(buffers), 0
    try:
        while rows := reader.read():
            held += rows
            yield {name: array[:rows].astype(types[name]) for name, array in arrays.items()}
    finally:
        reader.close()
    check_count(points.childCount(), held)


def _attributes(fields: Columns, pose: np.ndarray) -> Columns:
    """A scan's attributes, with normals in the file's frame."""
    kept = {name: column for name, column in fields.items() if not name.startswith(_POSITION)}
    return rotate_normals(with_usual_names(renamed(kept, (name.rpartition(":")[2] for name in kept))), pose)


@np.errstate(all="ignore")
def _placed(fields: Columns, pose: np.ndarray) -> np.ndarray:
    """A scan's points in the file's frame."""
    points, state = stacked(fields, _CARTESIAN), fields.get(_INVALID)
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
    return apply_transform(pose, points)


def write(path: Path, stream: Stream) -> list[str]:
    lost: list[str] = []
    cloud = stream.extremes()
    poses = np.eye(4)[None] if cloud.scan_poses is None else cloud.scan_poses
    native = cloud.native_to("e57")
    details, had_images = native.data if native else ([{}] * len(poses), False)
    lost += ["images"] * had_images
    if cloud.crs and not cloud.crs.wkt:
        lost.append("the coordinate system")

    file = libe57.ImageFile(str(path), "w")
    with ExitStack() as stack:
        stack.callback(file.cancel)  # It deletes the file, unless that is closed.
        stack.enter_context(finding_cause(path))
        for prefix, address in {"": libe57.E57_V1_0_URI, **_NAMESPACES}.items():
            file.extensionsAdd(prefix, address)
        header = {"formatName": "ASTM E57 3D Imaging Data File", "guid": _guid(), "versionMajor": 1, "versionMinor": 0}
        header |= {"coordinateMetadata": cloud.crs.wkt if cloud.crs else "", "data3D": [], "images2D": []}
        for name, value in header.items():
            file.root().set(name, _to_node(file, value))
        for index, parts in groupby(_by_scan(stream), key=itemgetter(0)):
            _write_scan(file, (part for _, part in parts), cloud, poses[index], details[index], lost)
        file.close()
    return lost


def _guid() -> str:
    return f"{{{uuid.uuid4()}}}"


def _has_scans(cloud: Cloud) -> bool:
    return cloud.scan_poses is not None and len(cloud.scan_poses) > 1 and "scan" in cloud.attributes


def _by_scan(stream: Stream) -> Iterator[tuple[int, Cloud]]:
    """Each chunk's rows of each scan, after the scan's index."""
    for chunk in stream.chunks():
        scans = chunk.attributes["scan"] if _has_scans(chunk) else np.zeros(len(chunk), np.uint8)
        for index in np.unique(scans):
            rows = np.flatnonzero(scans == index)
            for block in blocks(len(rows), streams.CHUNK_ROWS):
                attributes = {name: column[rows[block]] for name, column in chunk.attributes.items()}
                yield int(index), replace(chunk, points=chunk.points[rows[block]], attributes=attributes)


def _fields(part: Cloud, whole: Cloud, pose: np.ndarray, lost: list[str]) -> Columns:
    """Some rows of `whole` as E57 fields, in the frame of the scanner at `pose`."""
    attributes = scalars(numeric(part.attributes, lost))
    if _has_scans(part):
        del attributes["scan"]
    for name, column in scalars(numeric(whole.attributes, [])).items():
        if column.dtype == np.uint64 and not fits(column, 0, 2**63 - 1):  # E57's integers are signed.
            check_doubles({name: column}, lost)
            attributes[name] = attributes[name].astype(np.float64)
    if (colours := whole.colours) is not None:
        attributes = with_colour_bits(attributes, 16 if full_colour(colours) > 255 else 8, lost, whole)
    attributes = rotate_normals(attributes, invert(pose))
    names = (_FIELDS.get(name) or "foldreg:" + re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII) for name in attributes)
    local = apply_transform(rigid(pose[:3, :3].T, np.zeros(3)), part.points - pose[:3, 3])
    invalid = ~np.isfinite(local).all(axis=1)
    local[invalid] = 0
    return spread(_CARTESIAN, local) | renamed(attributes, names) | {_INVALID: invalid * np.uint8(2)}


def _write_scan(
    file: Any, parts: Iterator[Cloud], extremes: Cloud, pose: np.ndarray, details: dict[str, Any], lost: list[str]
) -> None:
    ranges = _fields(extremes, extremes, pose, lost)
    prototype = libe57.StructureNode(file)
    for name, column in ranges.items():
        prototype.set(name, _field_node(file, name, column))
    scan = _to_node(file, _limits(ranges) | details | {"guid": _guid(), "pose": _pose_entry(pose)})
    scan.set("points", libe57.CompressedVectorNode(file, prototype, libe57.VectorNode(file, True)))
    file.root()["data3D"].append(scan)

    types = {name: "d" if column.dtype.kind == "f" else "q" for name, column in ranges.items()}
    arrays, buffers = _buffers(file, types, streams.CHUNK_ROWS)
    writer, corners = scan["points"].writer(buffers), []
    try:
        for part in parts:
            fields = _fields(part, extremes, pose, lost)
            for name, column in fields.items():
                arrays[name][: len(part)] = column
            writer.write(len(part))
            if (valid := fields[_INVALID] == 0).any():
                corners += [[end(fields[name][valid]) for name in _CARTESIAN] for end in (np.min, np.max)]
    finally:
        writer.close()
    ends = dict(zip(("Minimum", "Maximum"), finite_bounds(np.reshape(corners, (-1, 3))), strict=True))
    bounds = {axis + end: float(values[i]) for i, axis in enumerate(AXES) for end, values in ends.items()}
    scan.set("cartesianBounds", _to_node(file, bounds))


def _field_node(file: Any, name: str, column: np.ndarray) -> Any:
    if column.dtype.kind == "f":
        return libe57.FloatNode(file, 0.0, libe57.E57_SINGLE if column.dtype == np.float32 else libe57.E57_DOUBLE)
    high = (
        np.iinfo(column.dtype).max
        if name in map(_FIELDS.get, COLOUR)
        else max(1 + (name == _INVALID), int(column.max()))
    )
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


def _pose_entry(pose: np.ndarray) -> dict[str, dict[str, float]]:
    x, y, z, w = Rotation.from_matrix(pose[:3, :3]).as_quat().tolist()
    return {
        "rotation": {"w": w, "x": x, "y": y, "z": z},
        "translation": dict(zip(AXES, pose[:3, 3].tolist(), strict=True)),
    }
