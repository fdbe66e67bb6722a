"""A view as the methods get it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foldreg.cloud import Cloud
from foldreg.geometry.transforms import apply_transform
from foldreg.io import move


@dataclass(frozen=True, eq=False)
class View:
    """One scan of a set.

    Attributes:
        cloud: the file's contents, with its faces or range grid. Invalid returns are NaN.
        viewpoint: (3,) about where the sensor was.
        resolution: the set's mesh resolution.
        usual_count: the mean number of points in the set's views.
    """

    cloud: Cloud
    viewpoint: np.ndarray
    resolution: float
    usual_count: float

    @cached_property
    def points(self) -> np.ndarray:
        """The (N, 3) valid points."""
        return valid_points(self.cloud)

    def moved(self, transform: np.ndarray) -> "View":
        viewpoint = apply_transform(transform, self.viewpoint[None])[0]
        return replace(self, cloud=move(self.cloud, transform), viewpoint=viewpoint)


def valid_points(cloud: Cloud) -> np.ndarray:
    valid = np.isfinite(cloud.points).all(axis=1)
    return cloud.points if valid.all() else cloud.points[valid]
