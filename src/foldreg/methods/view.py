"""A scan as the classic methods see it: evenly downsampled, with outward normals, and measured in mesh resolutions."""

from dataclasses import dataclass

import numpy as np

from foldreg.cloud import Cloud
from foldreg.geometry.downsampling import downsample, label_voxels, mean_by_label
from foldreg.geometry.neighbours import Tree, build_tree, nearest
from foldreg.geometry.normals import fit_normals
from foldreg.geometry.resolution import grid_triangles
from foldreg.geometry.transforms import unit
from foldreg.io.grids import range_grid
from foldreg.methods.facing import facing_by_shape, facing_by_triangles
from foldreg.scan import prepare

_NORMAL_NEIGHBOURS = 20


@dataclass(frozen=True)
class View:
    points: np.ndarray  # (N, 3) float32, about one to a square of side 1
    normals: np.ndarray  # (N, 3) float32
    tree: Tree
    centre: np.ndarray  # where its origin lies in the scan's own coordinates
    measured: np.ndarray  # (M, 3) the scan's rows, in the view's coordinates
    grid: np.ndarray | None  # indices into `measured`, where the file has a range grid

    def sample(self, spacing: float) -> tuple[np.ndarray, np.ndarray]:
        """Some of the points, about `spacing` apart, and their normals."""
        rows = _spread(self.points, self.tree, spacing)
        return self.points[rows], self.normals[rows]

    def smoothed(self, spacing: float) -> tuple[np.ndarray, np.ndarray]:
        """The mean point and normal of each voxel."""
        voxels = label_voxels(self.points.astype(np.float64), spacing)
        points, normals = (mean_by_label(part.astype(np.float64), *voxels) for part in (self.points, self.normals))
        return points.astype(np.float32), unit(normals).astype(np.float32)

    def spacing_for(self, count: int) -> float:
        """The spacing at which a sample holds about `count` points."""
        return _spacing_for(self.points, count)


def make_view(cloud: Cloud, resolution: float) -> View:
    """Raises InputError where the cloud has too few points, or collinear ones."""
    clean, grid = prepare(cloud, cloud.name), range_grid(cloud)
    points = downsample(clean.points / resolution, 1.0).astype(np.float32)
    tree = build_tree(points)
    normals, _ = fit_normals(points, points, nearest(tree, points, _NORMAL_NEIGHBOURS))
    measured = (cloud.points - clean.centre) / resolution
    triangles = cloud.faces if cloud.faces is not None or grid is None else grid_triangles(measured, grid)
    facing = None if triangles is None else facing_by_triangles(points, normals, measured[triangles])
    if facing is None:
        facing = facing_by_shape(points, normals, tree, _spread(points, tree, _spacing_for(points, 1500)))
    return View(points, normals * np.copysign(1, facing, dtype=np.float32)[:, None], tree, clean.centre, measured, grid)


def _spread(points: np.ndarray, tree: Tree, spacing: float) -> np.ndarray:
    return np.unique(nearest(tree, downsample(points.astype(np.float64), spacing), 1))


def _spacing_for(points: np.ndarray, count: int) -> float:
    spacing = np.sqrt(len(points) / count)
    for _ in range(3):
        spacing = max(spacing * np.sqrt(label_voxels(points.astype(np.float64), spacing)[1] / count), 1.0)
    return float(spacing)
