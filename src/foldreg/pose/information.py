"""How firmly the overlap pins a pose, as the information matrix that pose graphs use."""

import numpy as np

from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.pose.verification import Evidence

_LEAST_NOISE = 0.02  # voxels; even exact copies are not known better than this


def information_matrix(evidence: Evidence, frame: VoxelFrame, world_from_fixed: np.ndarray) -> np.ndarray:
    """The 6x6 matrix of the evidence's first pose, for turns about the world's origin and then shifts.

    It treats each inliers cell as one independent measurement along its normal, with the observed noise.
    """
    strengths, motions = np.linalg.eigh(evidence.hessian[0])
    noise = max(evidence.rmse[0], _LEAST_NOISE) * frame.voxel_size
    rotation = world_from_fixed[:3, :3] @ frame.rotation.T
    centre = world_from_fixed[:3, :3] @ frame.points_out(evidence.centres[:1])[0] + world_from_fixed[:3, 3]
    shifts = rotation @ motions[3:]
    turns = evidence.radii[0] * frame.voxel_size * rotation @ motions[:3] + np.cross(centre, shifts.T).T
    root = np.vstack([turns, shifts]) * np.sqrt(np.maximum(strengths, 0) * evidence.inliers[0] / 2) / noise
    return root @ root.T
