"""Whether a small scan is a piece of a large one, whose surface goes on all round it.

Such a piece has no outline to check, and a smooth one lies fairly well on a thousand places. But in its own place all
of it fits to the noise, and far better than in the best of the others.
"""

import numpy as np

from foldreg.executors.threads import Mapper
from foldreg.geometry.neighbours import build_tree, nearest
from foldreg.geometry.transforms import apply_transform, distinct_poses
from foldreg.pose.refinement import Refiner

_SAMPLES = 1000
_SMOOTHING = 12  # neighbours
_MOST_MISFIT = 0.6, 0.03  # of the noise, and in voxels for scans that have next to none
_LEAD = 1.6  # on real scans, the best of many wrong places leads the next by under 1.2


def places_of_piece(poses: np.ndarray, refiner: Refiner, mapper: Mapper) -> tuple[np.ndarray, float]:
    """Those of the likeliest poses (H, 4, 4) that stand out from the rest, best first, and their lead as a factor."""
    size, scene, samples = refiner.voxel_size, refiner.fixed, refiner.moving.planes(refiner.moving.sample(_SAMPLES))
    around = nearest(build_tree(samples.points), samples.points, _SMOOTHING)
    sides = np.sign(np.vecdot(samples.normals[around], samples.normals[:, None]))

    def fit(pose: np.ndarray) -> np.ndarray:
        return refiner.icp(refiner.icp(pose, samples, 0.7 * size, steps=4).pose, samples, 0.3 * size, steps=5).pose

    def misfit(pose: np.ndarray) -> float:
        """The mean height over the scene, after smoothing, which takes out the noise and leaves a wrong shape."""
        places, normals = apply_transform(pose, samples.points), np.einsum("nj,ij->ni", samples.normals, pose[:3, :3])
        offsets = scene.points[nearest(scene.tree, places, 3)].mean(axis=1) - places
        heights = np.abs((np.vecdot(offsets, normals)[around] * sides).mean(axis=1))
        return float(np.where(np.vecdot(offsets, offsets) < (4 * size) ** 2, np.minimum(heights, size), size).mean())

    if len(poses) < 2:
        return poses[:0], 1.0
    poses = np.array(list(mapper(fit, poses)))
    misfits = np.array(list(mapper(misfit, poses)))
    order = np.argsort(misfits, kind="stable")
    order = order[distinct_poses(poses[order], samples.points, 3 * size)]
    misfits = np.maximum(misfits[order], 1e-3 * size)
    fitting = np.count_nonzero(misfits < max(_MOST_MISFIT[0] * refiner.noise, _MOST_MISFIT[1] * size))
    leads = (misfits[1:] / misfits[:-1])[:fitting]
    if not len(gaps := np.flatnonzero(leads > _LEAD)):
        return poses[:0], 1.0
    return poses[order[: gaps[0] + 1]], float(leads[gaps[0]])
