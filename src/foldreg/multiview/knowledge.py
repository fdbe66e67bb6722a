"""What the user knows about the scans beforehand: rough poses, the kind of motion, and which scans stay put."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from foldreg.errors import InputError, check_positive
from foldreg.pose.motion import Motion
from foldreg.pose.prior import checked_prior

MOTIONS = ("rigid", "level", "translation")


class Knowledge(NamedTuple):
    init: Sequence[np.ndarray | None] = ()  # from each scan's own coordinates into a common frame; empty for none
    within: float | None = None
    motion: Motion = "rigid"
    fixed: tuple[int, ...] = ()


def checked_knowledge(init: Any, within: Any, motion: Any, fixed: Any, is_stored: Sequence[bool]) -> Knowledge:
    """`is_stored` tells for each scan whether its file has placed it already, which is then the default guess."""
    count = len(is_stored)
    if not isinstance(motion, str) or motion not in MOTIONS:
        raise InputError(f"motion: must be one of {', '.join(MOTIONS)}, not {motion!r}")
    held = list(fixed) if isinstance(fixed, Iterable) else [None]
    if not all(
        isinstance(scan, int | np.integer) and not isinstance(scan, bool) and 0 <= scan < count for scan in held
    ):
        raise InputError(f"fixed: must be a list of the scans' indices, from 0 to {count - 1}")
    if init is None:
        init = [np.eye(4) if stored else None for stored in is_stored]
    poses = list(init) if isinstance(init, Iterable) and not isinstance(init, str | dict | set) else []
    if len(poses) != count:
        raise InputError(f"init: must be a list with a 4x4 or None for each of the {count} scans")
    for scan, pose in enumerate(poses):
        try:
            poses[scan] = np.eye(4) if pose is None and scan in held else checked_prior("rigid", pose, None).init
        except InputError as error:
            raise InputError(f"scan {scan}: {error}") from error
    if within is not None:
        check_positive("within", within)
        if sum(pose is not None for pose in poses) < 2:
            raise InputError("within: says how far the guesses may be off, so it needs some; give init too")
    return Knowledge(poses, within and float(within), motion, tuple(sorted(set(map(int, held)))))  # type: ignore[arg-type]
