"""STL, binary or ASCII. Each triangle has three vertices of its own."""

import re
from pathlib import Path

import numpy as np

from foldreg.cloud import Cloud
from foldreg.errors import InputError
from foldreg.io.attributes import left_out
from foldreg.io.damage import check_nothing_follows, parsing
from foldreg.io.meshes import area_vectors
from foldreg.io.records import blocks, fits_float32, map_file, view_records, write_lines, write_records

_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_HEADER_SIZE = 84
_FACET = "facet normal %s %s %s\n outer loop\n" + "  vertex %s %s %s\n" * 3 + " endloop\nendfacet\n"


def read(path: Path) -> Cloud:
    data = map_file(path)
    face_attributes = {}
    # Binary files may start with "solid" too, but the high byte of their count is a zero.
    if re.match(rb"(\xef\xbb\xbf)?\s*solid", data, re.IGNORECASE) and b"\0" not in data[:_HEADER_SIZE]:
        points = _read_text(memoryview(data))
    elif len(data) < _HEADER_SIZE:
        raise InputError("is cut short or not an STL file: it is smaller than an STL header")
    else:
        body = memoryview(data)[_HEADER_SIZE:]
        triangles = view_records(body, _TRIANGLE, int.from_bytes(data[80:_HEADER_SIZE], "little"), "triangles")
        check_nothing_follows(body[triangles.nbytes :])
        points = triangles["corners"].astype(np.float64).reshape(-1, 3)
        if triangles["attribute"].any():
            face_attributes["stl_attribute"] = triangles["attribute"].copy()
    return Cloud(points, faces=np.arange(len(points), dtype=np.int32).reshape(-1, 3), face_attributes=face_attributes)


def _read_text(text: memoryview) -> np.ndarray:
    if not re.search(rb"end ?solid[^\n]*[\s\0]*\Z", text[-1024:], re.IGNORECASE):
        raise InputError("is cut short: it does not end with endsolid")
    vertices = (match[1] for match in re.finditer(rb"\svertex[ \t]+([^\r\n]*)", text, re.IGNORECASE))
    with parsing("vertices"):
        points = np.loadtxt(vertices, ndmin=2)
    facets = sum(1 for _ in re.finditer(rb"endfacet", text, re.IGNORECASE))
    if facets and points.shape != (3 * facets, 3):
        raise InputError("is damaged: not every facet has three vertices of three numbers")
    return points.reshape(-1, 3)


def _facets(points: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (M, 3) unit normals and (M, 3, 3) corners."""
    corners = points[faces]
    normals = area_vectors(corners)
    return np.nan_to_num(normals / np.linalg.norm(normals, axis=1, keepdims=True)), corners


def write(path: Path, cloud: Cloud) -> list[str]:
    assert cloud.faces is not None
    words = None
    if fits_float32(cloud.points):
        words = cloud.face_attributes.get("stl_attribute") if cloud.polygon_sizes is None else None
        with path.open("wb") as file:
            file.write(b"foldreg".ljust(80) + len(cloud.faces).to_bytes(4, "little"))
            for block in blocks(len(cloud.faces)):
                normals, corners = _facets(cloud.points, cloud.faces[block])
                write_records(
                    file, [normals, corners, np.zeros(len(corners)) if words is None else words[block]], _TRIANGLE
                )
    else:  # Only the ASCII form can hold more digits.
        with path.open("w", encoding="ascii") as text:
            text.write("solid foldreg\n")
            for block in blocks(len(cloud.faces)):
                normals, corners = _facets(cloud.points, cloud.faces[block])
                write_lines(text, _FACET, [*normals.T, *corners.reshape(-1, 9).T])
            text.write("endsolid foldreg\n")

    lost = left_out(cloud.attributes, ()) + left_out(cloud.face_attributes, () if words is None else ["stl_attribute"])
    if loose := np.count_nonzero(np.bincount(cloud.faces.reshape(-1), minlength=len(cloud)) == 0):
        lost.append(f"{loose:,} points that are in no face")
    return lost + ["polygons (they are cut into triangles)"] * (cloud.polygon_sizes is not None)
