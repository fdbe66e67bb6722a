"""What the user knows before the search: a guess, how far it may be off, and the kind of motion."""

from typing import Any, NamedTuple

import numpy as np

from foldreg.errors import InputError, check_positive
from foldreg.geometry.transforms import translation
from foldreg.pose.motion import FREEDOMS, Motion
from foldreg.scan import Scan

_ROUNDING = 0.01  # as in a matrix typed with two decimals


class Prior(NamedTuple):
    motion: Motion = "rigid"
    init: np.ndarray | None = None  # 4x4, from the source's own coordinates into the target's
    within: float | None = None  # the most that `init` may be off, as the RMS movement of the source's points

    @property
    def narrows(self) -> bool:
        """Whether it rules out some rigid poses."""
        return self.within is not None or self.motion not in ("rigid", "similarity")


def checked_prior(motion: Any, init: Any, within: Any) -> Prior:
    """Raises InputError for what cannot be meant."""
    if not isinstance(motion, str) or motion not in FREEDOMS:
        raise InputError(f"motion: must be one of {', '.join(FREEDOMS)}, not {motion!r}")
    if within is not None:
        check_positive("within", within)
        if init is None:
            raise InputError("within: says how far a guess may be off, so it needs one; give init too")
    return Prior(motion, None if init is None else _checked_matrix(init), within)


def guess_between(prior: Prior, source: Scan, target: Scan) -> np.ndarray | None:
    """The guess, as a motion or similarity between the centred scans.

    It may hold the factor between the scans' units, as an earlier result does, or be a rigid motion that follows it.
    """
    if prior.init is None:
        return None
    for guess in (prior.init * target.factors[:, None] / source.factors, prior.init):
        sizes = np.linalg.svdvals(guess[:3, :3])
        is_pose = sizes[2] > (1 - 2 * _ROUNDING) * sizes[0]
        if is_pose and (prior.motion == "similarity" or abs(sizes[1] - 1) < _ROUNDING):
            guess = translation(-target.centre) @ guess @ translation(source.centre)
            left, _, right = np.linalg.svd(guess[:3, :3])
            guess[:3, :3] = left @ right * (sizes[1] if prior.motion == "similarity" else 1)
            return guess
    if not is_pose:
        raise InputError("init: it stretches or shears, so it is not a pose")
    raise InputError(f"init: it scales by {sizes[1]:.4g}; give that as source_scale, or use the motion 'similarity'")


def _checked_matrix(given: Any) -> np.ndarray:
    try:
        matrix = np.array(given, np.float64)
    except TypeError, ValueError:
        matrix = np.empty(0)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all():
        raise InputError("init: must be a 4x4 matrix of finite numbers")
    if np.abs(matrix[3] - [0, 0, 0, 1]).max() > _ROUNDING:
        raise InputError("init: its last row must be 0 0 0 1; if its last column is, transpose it")
    if np.linalg.slogdet(matrix[:3, :3]).sign < 0:
        raise InputError("init: it is a mirror image, which no motion gives; check the order and signs of its axes")
    matrix[3] = 0, 0, 0, 1
    return matrix
