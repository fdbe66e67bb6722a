"""`ppf-pyramid`, the default descriptor: one pass of a small network over a whole cloud."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foldreg.descriptors.networks import Device, Weights, run_network
from foldreg.executors.threads import Mapper
from foldreg.geometry.neighbours import build_tree, nearest
from foldreg.geometry.pair_features import Surface
from foldreg.geometry.proximity import Proximity, build_proximity
from foldreg.geometry.pyramid import build_pyramid
from foldreg.geometry.transforms import unit
from foldreg.geometry.visibility import Visibility, build_visibility
from foldreg.geometry.voxel_frame import VoxelFrame

WEIGHTS = Path(__file__).with_name("ppf_pyramid.onnx")
DESCRIPTOR_SIZE = 32
SHARPNESS = 24.0  # turns the cosine between two descriptors into the log-odds that the network was trained on
_GRID_SIZES = (1.0, 1.0, 0.8, 1.3)  # voxels


@dataclass(frozen=True)
class Voxels:
    """A scan at one voxel size, as the network sees it, with tables that check a pose in constant time a point.

    Lengths are in voxels, and arrays are float32.

    Normals point to the side from which the surface was seen. The network is sure of that side where `sureness`
    is near 1, and guesses where it is near 0.
    """

    fine: Surface  # a point for each voxel
    parents: np.ndarray  # the cell that holds each fine point
    cells: Surface  # a point for each cell of two voxels a side
    features: np.ndarray  # (cells, 32), of unit length
    distinctness: np.ndarray  # (cells,) the chance that a cell is matched rightly where both scans saw it
    sureness: np.ndarray  # (cells,)
    proximity: Proximity  # of the fine points
    visibility: Visibility  # from where the sensor seems to have stood


def describe_voxels(points: np.ndarray, weights: Weights = WEIGHTS, device: Device = "cpu") -> Voxels:
    """Describe (N, 3) float64 points that are centred and measured in voxels."""
    pyramid = build_pyramid(points)
    features, distinctness, facing, to_sensor, _ = run_network(weights, pyramid.network_inputs(), device)
    fine, cells = pyramid.levels[:2]
    cells = _oriented(cells, facing)
    fine = _oriented(fine, np.einsum("ni,ni->n", fine.normals, cells.normals[pyramid.parents]))
    return Voxels(
        fine,
        pyramid.parents,
        cells,
        features,
        0.5 + 0.5 * np.tanh(distinctness / 2),
        np.tanh(np.abs(facing) / 2),
        build_proximity(fine.points),
        build_visibility(fine.points, fine.normals, (pyramid.levels[-1].points + to_sensor).mean(0)),
    )


def describe_places(
    points: np.ndarray, places: np.ndarray, voxel_size: float, weights: Weights, device: Device, mapper: Mapper
) -> np.ndarray:
    """Descriptors (K, 32) for any (K, 3) places on a centred cloud.

    They are the mean over a few grids, each rotated another way, which evens out where the voxels happen to fall.
    """

    def on_grid(frame: VoxelFrame) -> np.ndarray:
        return _blended(describe_voxels(frame.points_in(points), weights, device), frame.points_in(places))

    rng = np.random.default_rng(0)
    return unit(np.sum(list(mapper(on_grid, [VoxelFrame.random(size * voxel_size, rng) for size in _GRID_SIZES])), 0))


def _blended(described: Voxels, places: np.ndarray) -> np.ndarray:
    around = nearest(build_tree(described.cells.points), places, 6)
    squared = np.square(described.cells.points[around] - places[:, None]).sum(2)
    blend = np.einsum("kn,knf->kf", np.exp(-0.5 * (squared - squared[:, :1]).clip(0)), described.features[around])
    return unit(blend.astype(np.float32))


def _oriented(surface: Surface, signs: np.ndarray) -> Surface:
    return surface._replace(normals=surface.normals * np.copysign(np.float32(1), signs)[:, None])
