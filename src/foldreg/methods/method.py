"""A classic method as callers see it: work for each view, then work for each pair."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from foldreg.errors import InputError, check_positive
from foldreg.geometry.transforms import rigid
from foldreg.io import as_cloud
from foldreg.methods.view import View, make_view

_USUAL_POINTS = 50_000  # in a view of the sets that the settings were chosen on, at the most


class Prepared(NamedTuple):
    """All that one method needs of one view."""

    features: Any
    centre: np.ndarray
    resolution: float


@dataclass(frozen=True)
class Method:
    """Its two steps work on centred views, with lengths in mesh resolutions."""

    describe: Callable[[View], Any]
    find_pose: Callable[[Any, Any, np.random.Generator], np.ndarray | None]

    def prepare(self, cloud: Any, resolution: float, *, inside_out: bool = False) -> Prepared:
        """Describe a path, Cloud or (N, 3) array. Views that are to be aligned need the same `resolution`.

        `inside_out` turns all its normals, for a view whose outside may have been guessed wrongly.
        """
        check_positive("resolution", resolution)
        view = make_view(as_cloud(cloud), resolution)
        if inside_out:
            view = replace(view, normals=-view.normals)
        return Prepared(self.describe(view), view.centre, resolution)

    def align(self, source: Prepared, target: Prepared, seed: int = 0) -> np.ndarray | None:
        """The coarse 4x4 that takes the source into the target, in their own coordinates; None if it finds none."""
        if source.resolution != target.resolution:
            raise InputError("the two views were prepared at different resolutions")
        pose = self.find_pose(source.features, target.features, np.random.default_rng(seed))
        if pose is None:
            return None
        return rigid(pose[:3, :3], target.centre + pose[:3, 3] * source.resolution - pose[:3, :3] @ source.centre)


def working_resolution(mesh_resolution: float, points: float) -> float:
    """The resolution to prepare views of so many points at: their own, but coarser where they are very dense."""
    return mesh_resolution * math.sqrt(max(points / _USUAL_POINTS, 1))
