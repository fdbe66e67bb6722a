"""`ppf-pyramid`, the default descriptor: one pass of a small network over a whole cloud."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

from foldreg.geometry.pair_features import Surface
from foldreg.geometry.pyramid import build_pyramid

WEIGHTS = Path(__file__).with_name("ppf_pyramid.onnx")
FORMAT_KEY, FORMAT_VERSION = "foldreg.ppf-pyramid", "1"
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


def describe_voxels(points: np.ndarray, weights: Path | None = None) -> DescribedCloud:
    """Describe (N, 3) float64 points that are centred and measured in voxels."""
    pyramid = build_pyramid(points)
    features, distinctness, facing, to_sensor = _session(weights or WEIGHTS).run(None, pyramid.network_inputs())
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


def _turned(surface: Surface, signs: np.ndarray) -> Surface:
    return surface._replace(normals=surface.normals * np.copysign(np.float32(1), signs)[:, None])


@cache
def _session(weights: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # One thread a cloud: the operators are too small to share, and a session with no threads survives a fork.
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # no two clouds have the same shapes
    return onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
