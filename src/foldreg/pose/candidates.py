"""Where candidate poses come from: the learned search, and any other source that the user asks for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from foldreg.executors.threads import Mapper
from foldreg.geometry.scale import is_too_small
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.model import Model
from foldreg.pose.attempt import Attempt, Effort, make_attempt
from foldreg.pose.pair import Pairing
from foldreg.pose.planning import plan_attempts, plan_finer
from foldreg.pose.ranking import Ranking, with_chosen
from foldreg.pose.search import SURE_ENOUGH, search

CandidateSource = Callable[[Pairing, VoxelFrame, Mapper], np.ndarray]
"""From the scans and the search's finest frame, poses (H, 4, 4). It declines by giving none."""


class NoPoseError(Exception):
    """There is no candidate to judge. The message is the reason that the user gets."""


@dataclass(frozen=True)
class Proposer:
    """With a `source`, the chosen pose is that source's, and the search supplies its rivals."""

    model: Model
    source: CandidateSource | None = None
    seed: int = 0
    voxel_size: float | None = None
    described_at: float | None = None  # a voxel size at which one of the scans was described before
    cells: int | None = None  # for one look that is finer than the usual ones

    def __call__(self, pair: Pairing, mapper: Mapper) -> Ranking:
        if is_too_small(pair.moving.coverage, pair.fixed.coverage):
            raise NoPoseError("One scan is so small that it would cover only a few points of the other.")
        ranking = search(self._attempts(pair, mapper), mapper)
        if self.source is None:
            return ranking
        *_, (finest, _) = self._plan(pair)
        if not len(candidates := self.source(pair, finest, mapper)):
            raise NoPoseError("The chosen method or descriptor found no pose.")
        return with_chosen(ranking, candidates, mapper)

    def is_sure_at_once(self, pair: Pairing, mapper: Mapper) -> bool:
        """Whether the search is sure after its first attempt, whose descriptions the scans keep."""
        return bool(search(islice(self._attempts(pair, mapper), 1), mapper).chances[0] >= SURE_ENOUGH)

    def _plan(self, pair: Pairing) -> Iterator[tuple[VoxelFrame, Effort]]:
        if self.cells:
            return plan_finer(pair.moving, pair.fixed, self.seed, self.cells)
        return plan_attempts(pair.moving, pair.fixed, self.seed, self.voxel_size, self.described_at)

    def _attempts(self, pair: Pairing, mapper: Mapper) -> Iterator[Attempt]:
        for frame, effort in self._plan(pair):
            moving, fixed = pair.voxels(frame, self.model, mapper)
            yield make_attempt(moving, fixed, frame, effort, self.model, mapper)
