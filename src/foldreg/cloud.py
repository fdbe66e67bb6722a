"""A point cloud or mesh, with everything else that its file held."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

AXES = ("x", "y", "z")
NORMAL = ("nx", "ny", "nz")
COLOUR = ("red", "green", "blue")
WITHHELD = "withheld"  # LAS's flag for a point that is to be kept in the file, but not used.


@dataclass(frozen=True)
class CoordinateSystem:
    """A coordinate reference system as its file states it: as well-known text, or as GeoTIFF records by their id."""

    wkt: str = ""
    geotiff: Mapping[int, bytes] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Native:
    """What only the format that a cloud came from can hold, such as a PLY range grid or a LAS header."""

    format: str
    rows: int  # It describes this many points, and is stale for any other number.
    data: Any
    contents: tuple[str, ...] = ()  # What to tell the user is lost in any other format.
    normals: np.ndarray | None = None  # (K, 3) normals that belong to no one point, but rotate with the cloud.
    grid_height: int = 1  # The rows of an organised cloud, whose points run along each row in turn.


@dataclass(frozen=True, eq=False, repr=False)
class Cloud:
    """Points in their file's own coordinates and order.

    Attributes:
        points: (N, 3) float64, with every row of the file, invalid returns too.
        attributes: arrays of N rows by name. Normals are `nx`, `ny`, `nz`; colours are `red`, `green`, `blue`.
        faces: (M, 3) indices into `points`, or None where there is no mesh.
        name: what messages call this cloud.
        polygon_sizes: the number of corners of each polygon, where `faces` are fans cut from larger polygons.
        face_attributes: arrays with a row for each polygon, by name.
        scan_poses: (K, 4, 4), each taking a scanner's frame into the cloud's; the `scan` attribute indexes them.
        crs: the coordinate reference system, where the file names one.
        native: the rest of the file, which is kept when the cloud is written in the same format.
    """

    points: np.ndarray
    attributes: Mapping[str, np.ndarray] = field(default_factory=dict)
    faces: np.ndarray | None = None
    name: str = "cloud"
    polygon_sizes: np.ndarray | None = None
    face_attributes: Mapping[str, np.ndarray] = field(default_factory=dict)
    scan_poses: np.ndarray | None = None
    crs: CoordinateSystem | None = None
    native: Native | None = None

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        faces = "" if self.faces is None else f", {len(self.faces)} triangles"
        return f"Cloud({self.name!r}, {len(self)} points{faces}, attributes {list(self.attributes)})"

    @property
    def normals(self) -> np.ndarray | None:
        """(N, 3) normals, where the file had them."""
        return stacked(self.attributes, NORMAL)

    @property
    def colours(self) -> np.ndarray | None:
        """(N, 3) red, green and blue in the file's own number type, where it had them."""
        return stacked(self.attributes, COLOUR)

    @property
    def grid_height(self) -> int:
        """The number of rows, where the points are the pixels of an image; otherwise 1."""
        return self.native.grid_height if self.native and self.native.rows == len(self) else 1

    def native_to(self, format_name: str) -> Native | None:
        """What the reader of this format set aside for its writer, if anything."""
        native = self.native
        return native if native and (native.format, native.rows) == (format_name, len(self)) else None


def stacked(columns: Mapping[str, np.ndarray], names: tuple[str, ...]) -> np.ndarray | None:
    """The named columns side by side, or None unless all are there."""
    return np.column_stack([columns[name] for name in names]) if all(name in columns for name in names) else None
