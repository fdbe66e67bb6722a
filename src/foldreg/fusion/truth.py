"""The ground truth that the benchmarks need for a folder of fragments, as the text of each file."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from foldreg.geometry.transforms import apply_transform, invert
from foldreg.io.logs import format_log
from foldreg.io.matrix import format_matrix

TRUTH_FILES = ("groundTruth.txt", "overlap.tsv", "gt.log", "gt.info")
_LEAST_OVERLAP = 0.3  # for a pair to be in 3DMatch's gt.log
_SAMPLES = 5000


def truth_files(
    names: Sequence[str], poses: Sequence[np.ndarray], clouds: Sequence[np.ndarray], reach: float
) -> dict[str, str]:
    """`poses` take the downsampled (N, 3) `clouds` into the world. Points within `reach` of a cloud overlap it."""
    trees = [KDTree(points) for points in clouds]
    samples = [points[np.random.default_rng(0).permutation(len(points))[:_SAMPLES]] for points in clouds]

    def shared(target: int, source: int) -> np.ndarray:
        """Those of the source's samples that lie on the target, in the target's frame."""
        moved = apply_transform(invert(poses[target]) @ poses[source], samples[source])
        return moved[np.isfinite(trees[target].query(moved, distance_upper_bound=reach)[0])]

    overlaps, transforms, informations = ["target\tsource\toverlap\n"], {}, {}
    for target, source in combinations(range(len(names)), 2):
        common = shared(target, source)
        share = len(common) / len(samples[source])
        target_share = min(share * len(clouds[source]) / len(clouds[target]), 1.0)
        overlaps.append(f"{names[target]}\t{names[source]}\t{max(share, target_share):.3f}\n")
        if target_share >= _LEAST_OVERLAP:
            transforms[target, source] = invert(poses[target]) @ poses[source]
            informations[target, source] = _information(common)
    views = "".join(f"{name}\n{format_matrix(pose)}" for name, pose in zip(names, poses, strict=True))
    logs = [format_log(matrices, len(names)) for matrices in (transforms, informations)]
    return dict(zip(TRUTH_FILES, [f"Number of views\n{len(names)}\n{views}", "".join(overlaps), *logs], strict=True))


def _information(points: np.ndarray) -> np.ndarray:
    """3DMatch's 6x6: the sum of G'G over the shared points, with G a point's Jacobian by translation and rotation."""
    axes = np.broadcast_to(np.eye(3), (len(points), 3, 3))
    moves = np.concatenate([axes, np.cross(axes, points[:, None])], axis=1)
    return np.einsum("nik,njk->ij", moves, moves)
