"""`ppf-pyramid`, the default descriptor: one pass of a small network over a whole cloud."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foldreg.geometry.neighbours import build_tree, nearest
from foldreg.geometry.pair_features import Surface
from foldreg.geometry.pyramid import build_pyramid
from foldreg.models import Device, run_model

WEIGHTS = Path(__file__).with_name("ppf_pyramid.onnx")
DESCRIPTOR_SIZE = 32
SHARPNESS = 24.0  # turns the cosine between two descriptors into the log-odds that the network was trained on


@dataclass(frozen=True)
class DescribedCloud:
    """A cloud as the network sees it. Lengths are in voxels, and arrays are float32.

    Normals point to the side from which the surface was seen. The network is sure of that side where `sureness`
    is near 1, and guesses where it is near 0.
    """

    fine: Surface  # a point for each voxel
    parents: np.ndarray  # the cell that holds each fine point
    cells: Surface  # a point for each cell of two voxels a side
    features: np.ndarray  # (cells, 32), of unit length
    distinctness: np.ndarray  # (cells,) the chance that a cell is matched rightly where both scans saw it
    sureness: np.ndarray  # (cells,)
    sensor: np.ndarray  # (3,) where the sensor seems to have stood


def describe_voxels(points: np.ndarray, weights: Path = WEIGHTS, device: Device = "cpu") -> DescribedCloud:
    """Describe (N, 3) float64 points that are centred and measured in voxels."""
    pyramid = build_pyramid(points)
    features, distinctness, facing, to_sensor, _ = run_model(weights, pyramid.network_inputs(), device)
    fine, cells = pyramid.levels[:2]
    cells = _turned(cells, facing)
    return DescribedCloud(
        _turned(fine, np.einsum("ni,ni->n", fine.normals, cells.normals[pyramid.parents])),
        pyramid.parents,
        cells,
        features,
        0.5 + 0.5 * np.tanh(distinctness / 2),
        np.tanh(np.abs(facing) / 2),
        (pyramid.levels[-1].points + to_sensor).mean(0),
    )


def features_at(described: DescribedCloud, places: np.ndarray) -> np.ndarray:
    """Descriptors (K, 32) for any (K, 3) places on the surface, blended from the cells around each."""
    around = nearest(build_tree(described.cells.points), places, 6)
    squared = np.square(described.cells.points[around] - places[:, None]).sum(2)
    blend = np.einsum("kn,knf->kf", np.exp(-0.5 * (squared - squared[:, :1]).clip(0)), described.features[around])
    return (blend / np.linalg.norm(blend, axis=1, keepdims=True)).astype(np.float32)


def _turned(surface: Surface, signs: np.ndarray) -> Surface:
    return surface._replace(normals=surface.normals * np.copysign(np.float32(1), signs)[:, None])
