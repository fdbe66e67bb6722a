"""The rules for success. Each looks at the residual, inv(truth) @ found: the identity for a perfect pose."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from foldreg.geometry.transforms import apply_transform, rotation_degrees

ROOM_RMSE_LIMIT = 0.2
OBJECT_RMSE_LIMIT_IN_RESOLUTIONS = 5.0
LIDAR_SHIFT_LIMIT = 0.5
LIDAR_DEGREES_LIMIT = 1.0


@dataclass(frozen=True)
class Judgement:
    """`error` is the length that the rule limits, in the scans' units; None where it cannot be measured."""

    right: bool
    error: float | None
    error_degrees: float | None = None


Rule = Callable[[np.ndarray, np.ndarray], Judgement]
"""Takes the 4x4 residual and the (N, 3) source points."""


def judge_by_information(residual: np.ndarray, information: np.ndarray) -> Judgement:
    """3DMatch's rule: the RMSE over the overlap, as estimated from the pair's 6x6 information matrix."""
    degrees = rotation_degrees(residual)
    if information[0, 0] <= 0 or np.linalg.det(residual[:3, :3]) <= 0:
        return Judgement(False, None, degrees)
    offset = np.concatenate([residual[:3, 3], Rotation.from_matrix(residual[:3, :3]).as_quat(canonical=True)[:3]])
    rmse = float(np.sqrt(max(offset @ information @ offset / information[0, 0], 0.0)))
    return Judgement(rmse <= ROOM_RMSE_LIMIT, rmse, degrees)


def information_rule(information: np.ndarray) -> Rule:
    return lambda residual, _: judge_by_information(residual, information)


def pose_rmse(first: np.ndarray, second: np.ndarray, points: np.ndarray) -> float:
    """The root mean square distance between where two 4x4 poses put each of the (N, 3) points."""
    return float(np.sqrt(np.square(apply_transform(first - second, points)).sum(axis=1).mean()))


def rmse_rule(limit: float) -> Rule:
    """Right if the source's points lie within an RMSE of `limit` of their true places."""

    def judge(residual: np.ndarray, points: np.ndarray) -> Judgement:
        rmse = pose_rmse(residual, np.eye(4), points)
        return Judgement(rmse <= limit, rmse, rotation_degrees(residual))

    return judge


def lidar_rule(residual: np.ndarray, _: np.ndarray) -> Judgement:
    """Right if the source's sensor is placed within 0.5 m and 1 degree."""
    shift, degrees = float(np.linalg.norm(residual[:3, 3])), rotation_degrees(residual)
    return Judgement(shift <= LIDAR_SHIFT_LIMIT and degrees <= LIDAR_DEGREES_LIMIT, shift, degrees)
