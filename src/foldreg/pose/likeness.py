"""A second opinion on a part's pose, from the descriptors of the part and of the scene around it.

Votes and ICP find whatever has about the part's shape. The descriptors make other mistakes, so they seldom agree with
a chance fit.
"""

from dataclasses import dataclass

import numpy as np

from foldreg.executors.threads import Mapper
from foldreg.geometry.transforms import translation
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.model import Model
from foldreg.pose.attempt import Attempt, make_attempt
from foldreg.pose.excerpt import in_ball, radius_of
from foldreg.pose.planning import EFFORTS, usual_voxel_size
from foldreg.pose.verification import FEATURES
from foldreg.scan import Scan

_REACH = 1.2  # times the part's radius


@dataclass(frozen=True)
class Likeness:
    """Its poses take the centred part into the whole centred scene."""

    attempt: Attempt
    offset: np.ndarray  # the centre of what was described of the scene

    @classmethod
    def around(cls, pose: np.ndarray, part: Scan, scene: Scan, model: Model, mapper: Mapper) -> Likeness:
        frame = VoxelFrame.random(usual_voxel_size(part), np.random.default_rng(0))
        nearby = in_ball(scene, pose[:3, 3], _REACH * radius_of(part))
        moving, fixed = mapper(lambda scan: scan.voxels(frame, model), (part, nearby))
        return cls(make_attempt(moving, fixed, frame, EFFORTS[0], model, mapper), nearby.centre - scene.centre)

    @property
    def poses(self) -> np.ndarray:
        """Those that the matches support most, best first."""
        return translation(self.offset) @ self.attempt.hypotheses

    def agreements(self, poses: np.ndarray) -> np.ndarray:
        """The matches' support for each of the poses, as a share of the most that any pose has."""
        features = self.attempt.verify(self.attempt.icp(translation(-self.offset) @ poses)).features
        return np.minimum(np.expm1(features[:, FEATURES.index("support")]) / (self.attempt.best_support + 0.1), 1)
