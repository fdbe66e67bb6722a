"""Wavefront OBJ. Written as OBJ again, a file keeps every line but its vertices and normals as it was."""

import io
from array import array
from pathlib import Path
from typing import TextIO

import numpy as np

from foldreg.cloud import COLOUR, NORMAL, Cloud, Native
from foldreg.errors import InputError
from foldreg.io.attributes import full_colour, left_out, spread
from foldreg.io.damage import check_is_text
from foldreg.io.meshes import Lists, polygons_of, triangulate
from foldreg.io.records import write_lines

_OTHER_CONTENTS = {
    "vt": "texture coordinates",
    "usemtl": "materials",
    "g": "groups",
    "o": "groups",
    "l": "lines",
    "curv": "curves",
    "surf": "free-form surfaces",
}


def read(path: Path) -> Cloud:
    text = path.read_text("utf-8-sig", "surrogateescape").replace("\\\n", " ")
    check_is_text(text)
    positions, colours, normals, corners, sizes = array("d"), array("d"), array("d"), array("q"), array("q")
    keywords = set()
    normals_follow_vertices = True
    for number, line in enumerate(io.StringIO(text), 1):
        keyword, *words = line.partition("#")[0].split() or [""]
        try:
            if keyword in ("v", "vn"):
                x, y, z, *more = map(float, words)
                (positions if keyword == "v" else normals).extend((x, y, z))
                colours.extend(more[:3] if len(more) >= 3 else ())
            elif keyword == "f":
                sizes.append(len(words))
                for word in words:
                    vertex, *others = word.split("/")
                    index = int(vertex)
                    corners.append(index - 1 if index >= 0 else index + len(positions) // 3)
                    normals_follow_vertices &= others[1:] == [vertex]
            else:
                keywords.add(keyword)
        except ValueError, OverflowError:
            raise InputError(f"line {number} is cut short or not valid OBJ: {line.strip()[:60]!r}") from None

    points, directions = np.reshape(positions, (-1, 3)), np.reshape(normals, (-1, 3))
    contents = [content for keyword, content in _OTHER_CONTENTS.items() if keyword in keywords]
    attributes = spread(COLOUR, np.reshape(colours, (-1, 3))) if len(colours) == len(positions) else {}
    if colours and not attributes:
        contents.append("the colours that only some vertices have")
    if len(directions) == len(points) and normals_follow_vertices:
        attributes |= spread(NORMAL, directions)
    elif len(directions):
        contents.append("the normals of face corners")
    faces, polygon_sizes = triangulate(Lists(np.asarray(sizes), np.asarray(corners)), len(points))
    native = Native("obj", len(points), (text, faces), tuple(dict.fromkeys(contents)), directions)
    return Cloud(points, attributes, faces, polygon_sizes=polygon_sizes, native=native)


def write(path: Path, cloud: Cloud) -> list[str]:
    native = cloud.native_to("obj")
    with path.open("w", encoding="utf-8", errors="surrogateescape") as file:
        if native and native.data[1] is cloud.faces and native.normals is not None:
            _write_again(file, native.data[0], cloud.points, native.normals)
        else:
            _write_anew(file, cloud)
    return left_out(cloud.attributes, COLOUR + NORMAL) + [f"face {name}" for name in cloud.face_attributes]


def _write_again(file: TextIO, text: str, points: np.ndarray, normals: np.ndarray) -> None:
    rows = {"v": iter(points), "vn": iter(normals)}
    for line in io.StringIO(text):
        keyword, *words = line.partition("#")[0].split() or [""]
        if keyword in rows:
            line = " ".join([keyword, *map(repr, next(rows[keyword]).tolist()), *words[3:]]) + "\n"
        file.write(line)


def _write_anew(file: TextIO, cloud: Cloud) -> None:
    colours, normals = cloud.colours, cloud.normals
    columns = [*cloud.points.T, *(() if colours is None else (colours / full_colour(colours)).astype(np.float32).T)]
    write_lines(file, "v" + " %s" * len(columns) + "\n", columns)
    if normals is not None:
        write_lines(file, "vn %s %s %s\n", list(normals.T))
    if cloud.faces is not None:
        polygons = polygons_of(cloud.faces + 1, cloud.polygon_sizes)
        rows = np.split(polygons.values, np.cumsum(polygons.sizes)[:-1]) if isinstance(polygons, Lists) else polygons
        corner = "{0}" if normals is None else "{0}//{0}"
        file.writelines(f"f {' '.join(map(corner.format, row.tolist()))}\n" for row in rows)
