"""The poses that agree best with many contacts at once, and how well they are then known."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu
from scipy.spatial.transform import Rotation

from foldreg.geometry.transforms import adjoint, invert
from foldreg.multiview.contact import Contact
from foldreg.pose.motion import FREEDOMS, Motion

_TOLERANCE = 0.7  # voxels; a contact whose surfaces are pulled well past this apart hardly counts
_DAMPING = 1e-6
_CONVERGED = 1e-7
_SCANS_AT_ONCE = 32


class PoseGraph:
    """Over those of the (N, 4, 4) `poses` that the contacts connect. It leaves the `fixed` ones, or else the first."""

    def __init__(
        self, poses: np.ndarray, contacts: Sequence[Contact], fixed: Sequence[int] = (), motion: Motion = "rigid"
    ) -> None:
        self.poses, self.pairs = poses, np.array([contact.pair for contact in contacts])
        self.scans, self._ends = np.unique(self.pairs, return_inverse=True)
        self._undone = invert(np.array([contact.pose for contact in contacts]))
        self._information = np.array([contact.information for contact in contacts])
        self._strengths = np.trace(self._information[:, 3:, 3:], axis1=1, axis2=2) + 1e-12
        self.tolerances = np.array([min(contact.rmse or np.inf, _TOLERANCE) for contact in contacts])
        is_free = np.zeros((len(self.scans), 6), np.bool_)
        is_free[:, FREEDOMS[motion]] = True
        is_free[np.isin(self.scans, fixed) if len(fixed) else 0] = False
        self._free = np.flatnonzero(is_free)
        self._unknowns = (6 * self._ends[:, :, None] + np.arange(6)).reshape(-1, 12)

    def optimise(self, steps: int) -> None:
        """Reweighted Gauss-Newton, in place. Each contact's tolerance is halved at each step, down to its own."""
        for done in range(steps if len(self._free) else 0):
            tolerances = np.maximum(self.tolerances, _TOLERANCE / 2**done)
            jacobians, weighted = self._linearise(tolerances)
            step = np.zeros(6 * len(self.scans))
            gradient = np.bincount(self._unknowns.ravel(), (weighted @ self._residuals()).ravel())
            step[self._free] = self._factorise(weighted @ jacobians, _DAMPING).solve(-gradient[self._free])
            self.poses[self.scans] = self.poses[self.scans] @ small_motions(step.reshape(-1, 6))
            if np.abs(step).max() < _CONVERGED and (tolerances == self.tolerances).all():
                break

    def gaps(self) -> np.ndarray:
        """For each contact, how far the poses pull its surfaces from its own best fit, as a root mean square."""
        residuals = self._residuals()
        return np.sqrt(np.abs(residuals.mT @ self._information @ residuals)[:, 0, 0] / self._strengths)

    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """(S, 6, 6) of a small motion before each of `scans`' poses, and (C,) each contact's redundancy.

        That is the share of an error in the contact that would show in its residual, in the direction where it is
        least: 0 where nothing else checks it (Baarda 1968).
        """
        jacobians, weighted = self._linearise(self.tolerances)
        count = len(self.scans)
        own, joint = np.zeros((count, 6, 6)), np.zeros((len(self.pairs), 2, 6, 2, 6))
        if len(self._free):
            factors = self._factorise(weighted @ jacobians, _DAMPING**2)
            for start in range(0, count, _SCANS_AT_ONCE):
                block = np.arange(start, min(start + _SCANS_AT_ONCE, count))
                columns = np.eye(6 * count, 6 * len(block), -6 * start)
                solved: np.ndarray = np.zeros_like(columns)
                solved[self._free] = factors.solve(columns[self._free])
                solved = solved.reshape(count, 6, len(block), 6)
                own[block] = solved[block, :, block - start]
                links, ends = np.nonzero(np.isin(self._ends, block))
                joint[links, :, :, ends] = solved[self._ends[links], :, self._ends[links, ends, None] - start]
        leverages = np.linalg.eigvals(jacobians @ joint.reshape(-1, 12, 12) @ weighted).real
        return own, np.clip(1 - leverages.max(axis=1), 0, 1)

    def _relative(self) -> np.ndarray:
        return invert(self.poses[self.pairs[:, 1]]) @ self.poses[self.pairs[:, 0]]

    def _residuals(self) -> np.ndarray:
        errors = self._relative() @ self._undone
        return np.hstack([Rotation.from_matrix(errors[:, :3, :3]).as_rotvec(), errors[:, :3, 3]])[:, :, None]

    def _linearise(self, tolerances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The Jacobians (C, 6, 12), and their transposes times the information under a Cauchy loss."""
        backward = np.broadcast_to(-np.eye(6), self._information.shape)
        jacobians = np.concatenate([adjoint(self._relative()), backward], axis=2)
        return jacobians, jacobians.mT @ self._information / (1 + (self.gaps() / tolerances) ** 2)[:, None, None]

    def _factorise(self, hessians: np.ndarray, damping: float) -> SuperLU:
        places = np.repeat(self._unknowns, 12, axis=1).ravel(), np.tile(self._unknowns, 12).ravel()
        system = sparse.csc_array((hessians.ravel(), places))[:, self._free][self._free]
        system += sparse.diags_array(np.full(system.shape[0], damping * np.median(self._strengths)))
        return splu(system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


def small_motions(steps: np.ndarray) -> np.ndarray:
    """Motions (K, 4, 4) from (K, 6) rotations and translations."""
    motions = np.tile(np.eye(4), (len(steps), 1, 1))
    motions[:, :3, :3], motions[:, :3, 3] = Rotation.from_rotvec(steps[:, :3]).as_matrix(), steps[:, 3:]
    return motions
