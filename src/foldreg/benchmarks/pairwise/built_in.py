"""The methods that have short names. They are loaded just as a researcher's own is."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import foldreg
from foldreg.benchmarks import peers
from foldreg.benchmarks.pairs import Scan
from foldreg.benchmarks.pairwise.views import View
from foldreg.errors import InputError
from foldreg.methods import METHODS, Prepared, working_resolution

# In mesh resolutions. Chosen on the tuning sets: see docs/pairwise.md.
OPEN3D_VOXEL_SIZE = 3.0
KISS_MATCHER_VOXEL_SIZE = 2.0
_VOXELS_IN_A_VIEW = 2500  # gives about the size that foldreg first looks at


class Foldreg:
    """The default method's coarse pose, between descriptions."""

    def prepare(self, view: View) -> foldreg.Description:
        # `register` picks a pair's voxel sizes in steps from this one, so one size for the set lets pairs share work.
        voxel_size = view.resolution * math.sqrt(view.usual_count / _VOXELS_IN_A_VIEW)
        try:
            return foldreg.describe(view.points, voxel_size=voxel_size)
        except InputError:  # a view far from the usual size
            return foldreg.describe(view.points)

    def __call__(self, source: foldreg.Description, target: foldreg.Description) -> np.ndarray:
        return foldreg.register(source, target, refine=False, threads=1).transform


@dataclass(frozen=True)
class Classic:
    name: str

    def prepare(self, view: View) -> Prepared:
        return METHODS[self.name].prepare(view.cloud, _unit_of(view))

    def __call__(self, source: Prepared, target: Prepared) -> np.ndarray | None:
        return METHODS[self.name].align(source, target)


class Open3D:
    def prepare(self, view: View) -> tuple[Any, float]:
        import open3d

        open3d.utility.set_max_threads(1)  # with more, its RANSAC differs from run to run
        voxel_size = OPEN3D_VOXEL_SIZE * _unit_of(view)
        return peers.open3d_fpfh(Scan.seen_from(view.points, view.viewpoint), voxel_size), voxel_size

    def __call__(self, source: tuple[Any, float], target: tuple[Any, float]) -> np.ndarray:
        return peers.open3d_ransac(source[0], *target)


class KissMatcher:
    """It has no call that describes one view, so all its work is done for each pair."""

    def prepare(self, view: View) -> tuple[Scan, float]:
        return Scan.seen_from(view.points, view.viewpoint), KISS_MATCHER_VOXEL_SIZE * _unit_of(view)

    def __call__(self, source: tuple[Scan, float], target: tuple[Scan, float]) -> np.ndarray:
        return peers.kiss_matcher_pose(source[0], *target)


def _unit_of(view: View) -> float:
    return working_resolution(view.resolution, view.usual_count)


default = Foldreg()
reloc, spin_images, four_pcs, bsl12 = map(Classic, ("reloc", "spin-images", "4pcs", "bsl12"))
open3d_fpfh, kiss_matcher = Open3D(), KissMatcher()
