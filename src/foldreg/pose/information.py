"""How firmly the overlap pins a pose, and the forms in which pose graph libraries take that."""

from typing import Literal, NamedTuple

import numpy as np

from foldreg.errors import InputError
from foldreg.geometry.downsampling import label_voxels
from foldreg.geometry.transforms import adjoint, apply_transform, translation
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.pose.refinement import Fit
from foldreg.pose.verification import Evidence

Library = Literal["open3d", "gtsam", "g2o"]

_BLOCK = 5.0  # voxels
_WHITE = 3.0  # of `_block_scatter`
_LEAST_NOISE = 0.02  # voxels; without the fine stage, even exact copies are not known better than this


class Precision(NamedTuple):
    """The inverse covariance of a small motion after a pose: rotations and translations, then the log of a scale."""

    information: np.ndarray  # (7, 7), zero along what is free or was not fitted
    pivot: np.ndarray  # about which it rotates and scales

    def moved(self, pose: np.ndarray) -> Precision:
        """The same, in the frame that a 4x4 leads into. It also serves for the inverse of the pose that it is of."""
        linear, change = pose.copy(), np.eye(7)
        linear[:3, 3] = 0
        change[:6, :6] = np.linalg.inv(adjoint(linear))
        return Precision(change.T @ self.information @ change, apply_transform(pose, self.pivot[None])[0])

    def spread(self, points: np.ndarray, free: list[int]) -> tuple[float, float]:
        """The standard deviations of the (N, 3) points' places and of the log scale, where only `free` may vary."""
        arms = points - self.pivot
        moves = np.zeros((len(arms), 3, 7))
        moves[:, :, :3], moves[:, :, 3:6], moves[:, :, 6] = np.cross(np.eye(3), arms[:, None]).mT, np.eye(3), arms
        metric = np.einsum("nki,nkj->ij", moves, moves)[np.ix_(free, free)] / len(arms)
        units = np.outer(*[np.sqrt(metric.diagonal())] * 2)
        strengths, axes = np.linalg.eigh(self.information[np.ix_(free, free)] / units)
        if not strengths[0] > 1e-11 * strengths[-1]:
            return np.inf, np.inf if 6 in free else 0.0
        covariance = (axes / strengths) @ axes.T / units
        return float(np.sqrt((covariance * metric).sum())), float(np.sqrt(covariance[6, 6])) if 6 in free else 0.0


def fine_precision(fit: Fit, voxel_size: float) -> Precision:
    """Real scans bend, so neighbouring residuals err together, and the Hessian alone would promise far too much.

    The scatter of the gradients of whole blocks of surface measures that: the cluster-robust "sandwich" estimator.
    """
    scatter, root = _block_scatter(fit, voxel_size)
    root = np.linalg.pinv(fit.problem.directions, rtol=0).T @ (root / np.sqrt(np.maximum(scatter, 1)))
    return Precision(root @ root.T, fit.problem.pivot)


def errs_independently(fit: Fit, voxel_size: float) -> bool:
    """Whether the residuals are noise alone, so that more samples would make the pose more exact."""
    return bool(_block_scatter(fit, voxel_size)[0].max(initial=0) < _WHITE)


def _block_scatter(fit: Fit, voxel_size: float) -> tuple[np.ndarray, np.ndarray]:
    """The blocks' variance over that of independent noise, along some motions; and the Hessian's root along those."""
    problem = fit.problem
    weighted = problem.jacobian * fit.weights[:, None]
    strengths, axes = np.linalg.eigh(weighted.T @ problem.jacobian)
    held = strengths > 1e-12 * strengths[-1]
    gradients = (weighted * fit.residuals.heights[problem.rows, None]) @ (axes[:, held] / np.sqrt(strengths[held]))
    blocks, count = label_voxels(fit.residuals.places[problem.rows], _BLOCK * voxel_size)
    sums = np.array([np.bincount(blocks, column, count) for column in gradients.T]).reshape(gradients.shape[1], count).T
    scatter, turn = np.linalg.eigh(sums.T @ sums)
    return scatter, axes[:, held] * np.sqrt(strengths[held]) @ turn


def coarse_precision(evidence: Evidence, frame: VoxelFrame) -> Precision:
    """For the evidence's first pose. Each inlier cell counts as one measurement."""
    strengths, motions = np.linalg.eigh(evidence.hessian[0])
    noise = max(evidence.rmse[0], _LEAST_NOISE) * frame.voxel_size
    rotations = evidence.radii[0] * frame.voxel_size * frame.rotation.T @ motions[:3]
    root = np.vstack([rotations, frame.rotation.T @ motions[3:], np.zeros(6)])
    root *= np.sqrt(np.maximum(strengths, 0) * evidence.inliers[0] / 2) / noise
    return Precision(root @ root.T, frame.points_out(evidence.centres[:1])[0])


def marginal(information: np.ndarray) -> np.ndarray:
    """The (6, 6) information that is left of a (7, 7) one when the scale is unknown."""
    return information[:6, :6] - np.outer(information[6, :6], information[6, :6]) / (information[6, 6] or 1)


def about(information: np.ndarray, centre: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """A (6, 6) matrix for motions about `centre`, as one for motions in the frame that the 4x4 `frame` places."""
    change = adjoint(translation(-centre) @ frame)
    moved = change.T @ information @ change
    return (moved + moved.T) / 2


def for_library(information: np.ndarray, library: Library) -> np.ndarray:
    """From the order and units of rotations then translations, to those of the library's error vector."""
    if library in ("open3d", "gtsam"):
        return information
    if library != "g2o":
        raise InputError(f"library: must be 'open3d', 'gtsam' or 'g2o', not {library!r}")
    order, factors = [3, 4, 5, 0, 1, 2], np.array([1, 1, 1, 2, 2, 2])  # a quaternion's vector part is half the angle
    return information[np.ix_(order, order)] * np.outer(factors, factors)
