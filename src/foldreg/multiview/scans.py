"""The scans as the search holds them: downsampled, in one common voxel, and described once for each size asked for."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from foldreg.descriptors.ppf_pyramid import Voxels
from foldreg.errors import InputError
from foldreg.geometry.downsampling import downsample
from foldreg.geometry.scale import choose_voxel_size
from foldreg.geometry.transforms import invert
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.model import Model
from foldreg.multiview.free_space import Viewpoint
from foldreg.multiview.knowledge import Knowledge
from foldreg.multiview.work import Work
from foldreg.pose.planning import EFFORTS, usual_voxel_size
from foldreg.pose.prior import Prior, guess_between
from foldreg.scan import Scan, prepare

MOST_AREA_RATIO = 100  # between two scans that are compared
_POINTS_IN_ALL = 5_000_000
_POINTS_IN_A_SCAN = 40_000, 250_000  # the least and the most that a large one is downsampled to
_RUNGS_IN_A_DOUBLING = 4


def load_downsampled(source: Any, name: str, scans: int = 1) -> Scan:
    """A clean cloud of bounded size, so that this many large scans fit in memory, with the free space of it all."""
    cloud, most = replace(prepare(source, name), cloud=None), np.clip(_POINTS_IN_ALL / scans, *_POINTS_IN_A_SCAN)
    cloud = replace(cloud, free_space=cloud.surface.free_space)
    if len(cloud.points) <= most:
        return cloud
    points = downsample(cloud.points, math.sqrt(cloud.coverage.area / most))
    return replace(cloud, points=points, coverage=cloud.coverage._replace(points=len(points)))


class Scans:
    """Centred clouds, measured in the voxel that suits the median one.

    Pairs of unusual size are compared on other rungs of a ladder of voxel sizes, so that a scan meets only a few.
    """

    def __init__(self, clouds: Sequence[Scan], seed: int, model: Model, work: Work, knowledge: Knowledge) -> None:
        unit = next((cloud.unit for cloud in clouds if cloud.unit), None)
        clouds = [cloud.in_unit(unit) for cloud in clouds]
        self.voxel_size = sorted(map(usual_voxel_size, clouds))[(len(clouds) - 1) // 2]
        self.clouds = [cloud.scaled(1 / self.voxel_size) for cloud in clouds]
        self.areas = np.array([cloud.coverage.area for cloud in self.clouds])
        self.landmarks = np.array([_landmarks(cloud.points) for cloud in self.clouds])
        self.middles = self.landmarks.mean(axis=2)
        self.radii = np.sqrt(self.landmarks.var(axis=2).sum(axis=1))
        self.viewpoints = list(map(Viewpoint.of, self.clouds))
        self.seed, self.model, self.work, self.knowledge = seed, model, work, knowledge
        self.guesses = _guesses(knowledge, self.clouds)
        self._described: dict[tuple[int, int], Voxels] = {}

    def __len__(self) -> int:
        return len(self.clouds)

    def ordered(self, first: int, second: int) -> tuple[int, int]:
        """As source and target: the one that covers less does the moving."""
        first, second = sorted((int(first), int(second)), key=lambda scan: (self.areas[scan], scan))
        return first, second

    def comparable(self, first: Any, second: Any) -> np.ndarray:
        """Whether two scans, or each two from arrays of indices, are near enough in size."""
        return np.abs(np.log(self.areas[first] / self.areas[second])) < math.log(MOST_AREA_RATIO)

    def prior(self, pair: tuple[int, int]) -> tuple[Prior, np.ndarray | None]:
        """What is known of a pair's pose, and the guess at it. Each of the two scans may be off by `within`."""
        (source, target), motion, within = pair, self.knowledge.motion, self.knowledge.within
        if source not in self.guesses or target not in self.guesses:
            return Prior(motion), None
        guess = invert(self.guesses[target]) @ self.guesses[source]
        return Prior(motion, None, within and 2 * within / self.voxel_size), guess

    def rung(self, first: int, second: int, cells: int) -> int:
        """The rung at which a pair gets about this many descriptors a scan."""
        size = choose_voxel_size(self.clouds[first].coverage, self.clouds[second].coverage, cells)
        return round(_RUNGS_IN_A_DOUBLING * math.log2(size))

    def usual_rung(self, first: int, second: int) -> int:
        """The rung for a first look, which is 0 for most pairs."""
        return 3 * math.trunc(self.rung(first, second, EFFORTS[0].cells) / 3)

    def frame(self, rung: int) -> VoxelFrame:
        return _frame(rung, self.seed)

    def describe(self, wanted: Iterable[tuple[int, int]]) -> None:
        """Describe these scans at these rungs, side by side."""
        missing = sorted(set(wanted) - self._described.keys())
        self._described.update(self.work.each("Describing", _describe, missing, self._arguments))

    def described(self, scan: int, rung: int) -> Voxels:
        if (scan, rung) not in self._described:
            self._described[scan, rung] = _describe(self.clouds[scan], self.frame(rung), self.model)
        return self._described[scan, rung]

    def apart(self, scan: Any, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The root mean square distance between where two poses put a scan. Each may be a stack."""
        return np.sqrt(np.square((first - second) @ self.landmarks[scan]).sum(axis=-2).mean(axis=-1))

    def _arguments(self, key: tuple[int, int]) -> Iterable[Any]:
        return self.clouds[key[0]], self.frame(key[1]), self.work.executor.share(self.model)


def _guesses(knowledge: Knowledge, clouds: Sequence[Scan]) -> dict[int, np.ndarray]:
    """The user's poses, between the centred scans: into the first fixed scan, or else the first that has one."""
    given = {scan: pose for scan, pose in enumerate(knowledge.init) if pose is not None}
    base, guesses = (*knowledge.fixed, *given, 0)[0], {}
    for scan, pose in given.items():
        try:
            guess = guess_between(Prior(init=np.linalg.solve(given[base], pose)), clouds[scan], clouds[base])
        except InputError as error:
            raise InputError(f"init: the pose of {clouds[scan].name} scales, stretches or shears it") from error
        guesses[scan] = np.asarray(guess)
    return guesses


@cache
def _frame(rung: int, seed: int) -> VoxelFrame:
    """Neighbouring rungs have grids rotated differently, so that their errors are independent."""
    return VoxelFrame.random(2 ** (rung / _RUNGS_IN_A_DOUBLING), np.random.default_rng([seed, abs(rung)]))


def _describe(cloud: Scan, frame: VoxelFrame, model: Model) -> Voxels:
    return replace(cloud).voxels(frame, model)  # on a copy, so that the scan stays light to send


def _landmarks(points: np.ndarray) -> np.ndarray:
    """Six homogeneous columns (4, 6) with the same mean and spread as the surface."""
    points = downsample(points, np.ptp(points) / 50)
    spreads, axes = np.linalg.eigh(np.cov(points.T))
    arms = axes * np.sqrt(3 * np.abs(spreads))
    return np.vstack([points.mean(axis=0)[:, None] + np.hstack([arms, -arms]), np.ones(6)])
