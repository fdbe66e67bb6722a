"""The poses that agree best with many contacts at once."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from foldreg.geometry.transforms import adjoint, invert
from foldreg.multiview.contact import Contact

_TOLERANCE = 0.7  # voxels; a contact whose surfaces are pulled well past this apart hardly counts
_DAMPING = 1e-6
_CONVERGED = 1e-4


def optimise(poses: np.ndarray, contacts: Sequence[Contact], steps: int = 10) -> None:
    """Move those of the (N, 4, 4) `poses` that the contacts connect, except the first, by reweighted Gauss-Newton."""
    scans, ends = np.unique([contact.pair for contact in contacts], return_inverse=True)
    sources, targets = scans[ends.T]
    undone = invert(np.array([contact.pose for contact in contacts]))
    information = np.array([contact.information for contact in contacts])
    strengths = np.trace(information[:, 3:, 3:], axis1=1, axis2=2) + 1e-12
    unknowns = (6 * ends[:, :, None] + np.arange(6)).reshape(-1, 12)
    places = np.repeat(unknowns, 12, axis=1).ravel(), np.tile(unknowns, 12).ravel()
    for _ in range(steps):
        relative = invert(poses[targets]) @ poses[sources]
        errors = relative @ undone
        residuals = np.hstack([Rotation.from_matrix(errors[:, :3, :3]).as_rotvec(), errors[:, :3, 3]])[:, :, None]
        squared_gaps = (residuals.mT @ information @ residuals)[:, 0, 0] / strengths
        jacobians = np.concatenate([adjoint(relative), np.broadcast_to(-np.eye(6), information.shape)], axis=2)
        weighted = jacobians.mT @ information / (1 + squared_gaps / _TOLERANCE**2)[:, None, None]
        system = sparse.csc_array(((weighted @ jacobians).ravel(), places))[6:, 6:]
        system += sparse.diags_array(np.full(system.shape[0], _DAMPING * np.median(strengths)))
        gradient = np.bincount(unknowns.ravel(), (weighted @ residuals).ravel())[6:]
        step = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve(-gradient)
        poses[scans[1:]] = poses[scans[1:]] @ small_motions(step.reshape(-1, 6))
        if np.abs(step.reshape(-1, 6)[:, :3]).max() < _CONVERGED:
            break


def small_motions(steps: np.ndarray) -> np.ndarray:
    """Motions (K, 4, 4) from (K, 6) rotations and translations."""
    motions = np.tile(np.eye(4), (len(steps), 1, 1))
    motions[:, :3, :3], motions[:, :3, 3] = Rotation.from_rotvec(steps[:, :3]).as_matrix(), steps[:, 3:]
    return motions
