"""What the descriptors of local patches take and give."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from foldreg.executors.threads import Mapper


class PatchCloud(NamedTuple):
    """A centred scan and the places to describe on it, measured in patch radii. Arrays are float32.

    The patch of a keypoint is every point within 1 of it. Normals are of unit length and point out of the surface.
    """

    points: np.ndarray  # (N, 3)
    normals: np.ndarray  # (N, 3)
    keypoints: np.ndarray  # (K, 3), which need not be among the points
    keypoint_normals: np.ndarray  # (K, 3)

    def at(self, rows: slice | np.ndarray) -> PatchCloud:
        """The same scan with only some of its keypoints."""
        return self._replace(keypoints=self.keypoints[rows], keypoint_normals=self.keypoint_normals[rows])


PatchDescriptor = Callable[[PatchCloud, Mapper], np.ndarray]
"""Gives finite float32 features (K, D), which lie close together for like places, even where a patch is empty."""
