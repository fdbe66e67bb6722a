"""What every suite is made of: pairs of views with a true pose, and the rule that says when a pose is right."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from foldreg.benchmarks.views import SensorView
from foldreg.geometry.transforms import apply_transform, random_motion, rotation_degrees

ROOM_RMSE_LIMIT = 0.2
OBJECT_RMSE_LIMIT_IN_RESOLUTIONS = 5.0
LIDAR_TRANSLATION_LIMIT = 0.5
LIDAR_DEGREES_LIMIT = 1.0


class PoseError(NamedTuple):
    """`error` is the length that the rule limits, in the scans' units; None where it cannot be measured."""

    right: bool
    error: float | None
    error_degrees: float | None = None


Rule = Callable[[np.ndarray, np.ndarray], PoseError]
"""Takes the residual inv(truth) @ found, which is the identity for a perfect pose, and the (N, 3) source points."""


@dataclass(frozen=True, eq=False)
class Pair:
    """One problem. `truth` takes the source into the target, and is None where the two share nothing."""

    id: str
    suite: str
    group: str
    tuning: bool
    load_source: Callable[[], SensorView]
    load_target: Callable[[], SensorView]
    truth: np.ndarray | None
    rule: Rule
    peer_voxel_size: float

    def judge(self, target_from_source: np.ndarray | None) -> PoseError:
        """Judge a 4x4 pose between the scans as they are loaded, before any random motion."""
        if self.truth is None or target_from_source is None:
            return PoseError(right=False, error=None)
        return self.rule(np.linalg.solve(self.truth, target_from_source), self.load_source().points)

    def holding(self, source: SensorView, target: SensorView) -> Pair:
        """The same pair with its views in memory."""
        return replace(self, load_source=lambda: source, load_target=lambda: target)

    def without_views(self) -> Pair:
        """For a worker, which has no files. The views travel beside the pair, and `holding` puts them back."""
        return replace(self, load_source=_not_sent, load_target=_not_sent)


def _not_sent() -> SensorView:
    raise LookupError("the view was sent on its own")


def judge_by_information(information: np.ndarray, residual: np.ndarray, _: object = None) -> PoseError:
    """3DMatch's rule: the RMSE over the overlap, as estimated from the pair's 6x6 information matrix."""
    degrees = rotation_degrees(residual)
    if information[0, 0] <= 0 or np.linalg.det(residual[:3, :3]) <= 0:
        return PoseError(False, None, degrees)
    offset = np.concatenate([residual[:3, 3], Rotation.from_matrix(residual[:3, :3]).as_quat(canonical=True)[:3]])
    rmse = float(np.sqrt(max(offset @ information @ offset / information[0, 0], 0.0)))
    return PoseError(rmse <= ROOM_RMSE_LIMIT, rmse, degrees)


def judge_by_rmse(limit: float, residual: np.ndarray, points: np.ndarray) -> PoseError:
    """Right if the source's points lie within an RMSE of `limit` of their true places."""
    rmse = float(np.sqrt(np.square(apply_transform(residual - np.eye(4), points)).sum(axis=1).mean()))
    return PoseError(rmse <= limit, rmse, rotation_degrees(residual))


def judge_sensor_pose(residual: np.ndarray, _: np.ndarray) -> PoseError:
    """The rule for LiDAR: right if the source's sensor is placed within 0.5 m and 1 degree."""
    distance, degrees = float(np.linalg.norm(residual[:3, 3])), rotation_degrees(residual)
    return PoseError(distance <= LIDAR_TRANSLATION_LIMIT and degrees <= LIDAR_DEGREES_LIMIT, distance, degrees)


def generator_for(name: str) -> np.random.Generator:
    """Random numbers that depend on `name` alone, so that sampling and resuming change nothing."""
    return np.random.default_rng(int.from_bytes(hashlib.sha256(name.encode()).digest()))


def motion_for(name: str, view: SensorView, plain: bool = False) -> np.ndarray:
    """The motion that a view is given: any rotation and a translation of up to its own size, or none if `plain`."""
    return np.eye(4) if plain else random_motion(generator_for(name), reach=float(np.ptp(view.points, axis=0).max()))


def with_draws(pairs: Sequence[Pair], draws: int) -> list[Pair]:
    """The pairs under `draws` sets of random motions, one set after another. Later ids end in #2, #3 and so on."""
    return [*pairs, *(replace(pair, id=f"{pair.id}#{draw}") for draw in range(2, draws + 1) for pair in pairs)]


def draw_of(pair_id: str) -> int:
    _, mark, number = pair_id.rpartition("#")
    return int(number) if mark and number.isdecimal() else 1


def evenly_spaced[Item](items: Sequence[Item], count: int) -> list[Item]:
    """Up to `count` items, spread over the sequence."""
    count = min(count, len(items))
    return [items[k * len(items) // count] for k in range(count)]


def sample_each_suite(pairs: Sequence[Pair], every: int) -> list[Pair]:
    """The first pair of each suite, and each `every`th after it."""
    suites = dict.fromkeys(pair.suite for pair in pairs)
    return [pair for suite in suites for pair in [pair for pair in pairs if pair.suite == suite][::every]]
