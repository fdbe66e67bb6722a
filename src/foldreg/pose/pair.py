"""Two prepared scans, and the way between the poses that the stages use and the caller's own coordinates."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from foldreg.descriptors.ppf_pyramid import Voxels
from foldreg.executors.threads import Mapper
from foldreg.geometry.transforms import invert, pose_distances, scale_of
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.model import Model
from foldreg.pose.flat import as_walls, with_heights
from foldreg.pose.motion import nearest_of_kind
from foldreg.pose.prior import Prior, guess_between
from foldreg.scan import Scan, in_own_coordinates, prepare


@dataclass(frozen=True)
class Pairing:
    """The stages' poses take the centred `moving` scan into the centred `fixed` one.

    The scan that covers less does the moving, which is quicker and does not depend on the order given.
    """

    source: Scan  # in the target's unit
    target: Scan
    prior: Prior = field(default_factory=Prior)
    guess: np.ndarray | None = None  # rigid, from the centred source into the centred target

    @classmethod
    def prepare(
        cls, source: Any, target: Any, source_scale: float, mapper: Mapper, prior: Prior | None = None
    ) -> Pairing:
        prior = prior or Prior()
        if prior.motion == "planar":
            source, target = with_heights(source), with_heights(target)
        first, second = mapper(prepare, (source, target), ("source", "target"), (source_scale, 1.0))
        first = first.in_unit(second.unit) if source_scale == 1 else first
        if prior.motion == "planar":
            first, second = as_walls(first, second)
        guess = guess_between(prior, first, second)
        if guess is not None and prior.motion == "similarity":
            first = first.scaled(scale_of(guess))
            guess[:3, :3] /= scale_of(guess)
        return cls(first, second, prior, guess)

    def near(self, pose: np.ndarray, within: float) -> Pairing:
        """With one of the stages' poses, which may scale, as a guess that is off by at most `within`."""
        guess = invert(pose) if self.is_swapped else pose.copy()
        factor = scale_of(guess) if self.prior.motion == "similarity" else 1.0
        guess[:3, :3] /= factor
        return replace(self.rescaled(factor), prior=self.prior._replace(within=within), guess=guess)

    def rescaled(self, factor: float) -> Pairing:
        """With the source enlarged."""
        return replace(self, source=self.source.scaled(factor))

    @property
    def is_swapped(self) -> bool:
        return self.target.coverage.area < self.source.coverage.area

    @property
    def moving(self) -> Scan:
        return self.target if self.is_swapped else self.source

    @property
    def fixed(self) -> Scan:
        return self.source if self.is_swapped else self.target

    def voxels(self, frame: VoxelFrame, model: Model, mapper: Mapper) -> list[Voxels]:
        """The moving scan's description, then the fixed one's."""
        return list(mapper(lambda scan: scan.voxels(frame, model), (self.fixed, self.moving)))[::-1]  # longest first

    def transforms(self, poses: np.ndarray) -> np.ndarray:
        """The stages' poses (..., 4, 4), as matrices from the source's own coordinates into the target's."""
        transforms = in_own_coordinates(invert(poses) if self.is_swapped else poses, self.source, self.target)
        if self.prior.motion == "planar":  # the two centres' heights cancel only to within rounding
            transforms[..., 2, 3] = 0
        return transforms

    @property
    def start(self) -> np.ndarray:
        """The guess as a pose of the stages. Without one, the two centres are put together."""
        guess = np.eye(4) if self.guess is None else self.guess
        return invert(guess) if self.is_swapped else guess

    def held(self, poses: np.ndarray, pivot: np.ndarray | None = None) -> np.ndarray:
        """The nearest poses (H, 4, 4) of the user's kind of motion, as seen from `pivot` on the moving scan."""
        height = self.moving.centre[2] - self.fixed.centre[2]
        return nearest_of_kind(self.prior.motion, poses, np.zeros(3) if pivot is None else pivot, height)

    def distances(self, poses: np.ndarray, others: np.ndarray) -> np.ndarray:
        """(A, B): the root mean square distances between where two stacks of poses put the source's points."""
        first, second = [invert(stack) if self.is_swapped else stack for stack in (poses, others)]
        return pose_distances(first, second, self.source.sparse_points)

    def admits(self, poses: np.ndarray, slack: float) -> np.ndarray:
        """Whether each of the poses (H, 4, 4) comes within `slack` of what the user's knowledge allows."""
        if not self.prior.narrows:
            return np.ones(len(poses), np.bool_)
        shares = np.array_split(poses, len(poses) // 128 + 1)  # `distances` compares each with each
        admitted = np.concatenate([self.distances(share, self.held(share)).diagonal() for share in shares]) <= slack
        if self.guess is not None and self.prior.within:
            admitted &= self.distances(poses, self.start[None])[:, 0] <= self.prior.within + slack
        return admitted
