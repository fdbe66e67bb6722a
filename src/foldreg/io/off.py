"""Geomview's OFF: counts, vertices with any normals and colours, then polygons."""

import re
from array import array
from itertools import chain, islice
from pathlib import Path

import numpy as np

from foldreg.cloud import COLOUR, NORMAL, Cloud, Native
from foldreg.errors import InputError
from foldreg.io.attributes import fits, narrowed, spread
from foldreg.io.damage import check_count, cut_short, parsing
from foldreg.io.meshes import Lists, triangulate


def read(path: Path) -> Cloud:
    with path.open(encoding="utf-8-sig", errors="replace") as file, parsing("OFF data"):
        lines = filter(None, (line.partition("#")[0].strip() for line in file))
        # ModelNet's files run the counts on from the keyword.
        if not (start := re.fullmatch(r"(ST)?(C)?(N)?OFF\s*([\d\s]*)", next(lines, ""))):
            raise InputError('is not a text OFF file of 3D points: it does not start with "OFF"')
        has_texture, has_colour, has_normals, counts = start.groups()
        count, polygons = map(int, (counts or next(lines, "")).split()[:2])
        if not count:
            raise InputError("holds no points")
        table = np.loadtxt(chain([next(lines, "0")], islice(lines, count - 1)), ndmin=2)
        check_count(count, len(table))
        sizes, corners, has_face_colours = array("q"), array("q"), False
        for size, *words in map(str.split, lines):
            if len(words) < int(size):
                raise InputError(f"is cut short: a face lists fewer than its {size} corners")
            sizes.append(int(size))
            corners.extend(map(int, words[: int(size)]))
            has_face_colours |= len(words) > int(size)
    if len(sizes) < polygons:
        raise cut_short(polygons, len(sizes), "faces")
    if len(sizes) > polygons or table.shape[1] < (6 if has_normals else 3):
        raise InputError("is damaged: its rows are not those that its header describes")

    points, normals, rest = np.split(table, [3, 6 if has_normals else 3], axis=1)
    colours = rest[:, : rest.shape[1] - 2 * bool(has_texture)] if has_colour else rest[:, :0]
    colours = narrowed(colours) if colours.size and not fits(colours, 0, 1) else colours
    attributes = spread(NORMAL, normals) | (spread((*COLOUR, "alpha"), colours) if colours.shape[1] > 2 else {})
    contents = ("the vertices' other values",) * (3 + len(attributes) < table.shape[1])
    native = Native("off", count, None, contents + ("the faces' colours",) * has_face_colours)
    faces, polygon_sizes = triangulate(Lists(np.asarray(sizes), np.asarray(corners)), count)
    return Cloud(np.ascontiguousarray(points), attributes, faces, polygon_sizes=polygon_sizes, native=native)
