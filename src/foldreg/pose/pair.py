"""Two prepared scans, and the way between the poses that the stages use and the caller's own coordinates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from foldreg.descriptors.ppf_pyramid import Voxels
from foldreg.executors.threads import Mapper
from foldreg.geometry.transforms import invert
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.model import Model
from foldreg.scan import Scan, in_own_coordinates, prepare


@dataclass(frozen=True)
class Pairing:
    """The stages' poses take the centred `moving` scan into the centred `fixed` one.

    The scan that covers less does the moving, which is quicker and does not depend on the order given.
    """

    source: Scan  # in the target's unit
    target: Scan
    source_scale: float = 1.0

    @classmethod
    def prepare(cls, source: Any, target: Any, source_scale: float, mapper: Mapper) -> "Pairing":
        first, second = mapper(prepare, (source, target), ("source", "target"), (source_scale, 1.0))
        return cls(first.in_unit(second.unit) if source_scale == 1 else first, second, source_scale)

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
        return list(mapper(lambda scan: scan.voxels(frame, model), (self.moving, self.fixed)))

    def transforms(self, poses: np.ndarray) -> np.ndarray:
        """The stages' poses (..., 4, 4), as matrices from the source's own coordinates into the target's."""
        return in_own_coordinates(invert(poses) if self.is_swapped else poses, self.source, self.target)
