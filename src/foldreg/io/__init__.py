"""Reading and writing clouds, with one module for each format."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from foldreg.cloud import Cloud


def read(path: str | os.PathLike[str]) -> Cloud:
    """Read a cloud."""
    from foldreg.io import kitti
    from foldreg.io.records import columns_of, split_points

    suffix = Path(path).suffix.lower()
    if suffix == ".ply":
        from plyfile import PlyData

        records = PlyData.read(path)["vertex"].data
    elif suffix == ".pcd":
        from pypcd4 import PointCloud

        records = PointCloud.from_path(Path(path)).pc_data
    else:
        return kitti.read(Path(path))
    return Cloud(*split_points(columns_of(records)), name=str(path))


def as_cloud(anything: Any, name: str = "cloud") -> Cloud:
    """A Cloud from a path, a Cloud or an array."""
    if isinstance(anything, str | os.PathLike):
        return read(anything)
    return anything if isinstance(anything, Cloud) else Cloud(np.ascontiguousarray(anything, np.float64), name=name)


def surface_points(cloud: Cloud) -> np.ndarray:
    """The (N, 3) points to register."""
    return cloud.points
