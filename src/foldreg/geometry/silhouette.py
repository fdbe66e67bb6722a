"""A posed part against a scan, as the scan's sensor would see the two."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foldreg.geometry.neighbours import Tree, build_tree, within
from foldreg.geometry.transforms import unit

_STEP = 2.0  # pixels; a greater difference in range is a gap
_BORDER = 2  # pixels
_NEAREST = 1.2  # times its radius; a part that is nearer has no outline


class Silhouette(NamedTuple):
    is_front: np.ndarray  # for each of the part's points: not hidden by the part itself
    seen_through: float  # of the inner ones that nothing hides, the share in which the scan lies behind it


@dataclass(frozen=True)
class RayIndex:
    """A scan's points, from its sensor, indexed by direction."""

    sensor: np.ndarray
    offsets: np.ndarray
    directions: Tree

    @classmethod
    def of(cls, points: np.ndarray, sensor: np.ndarray) -> RayIndex:
        return cls(sensor, points - sensor, build_tree(unit(points - sensor)))

    def silhouette(self, points: np.ndarray, pixel: float) -> Silhouette | None:
        """For (N, 3) `points` of the part, which like the scan's lie closer together than `pixel`."""
        from scipy import ndimage  # slow to load, and most pairs never need it

        offsets = points - self.sensor
        middle = offsets.mean(axis=0)
        distance, radius = np.linalg.norm(middle), np.linalg.norm(offsets - middle, axis=1).max() + _BORDER * pixel
        if distance < _NEAREST * radius:
            return None
        axes, angle = np.linalg.svd(middle[None])[2][1:], np.arcsin(radius / distance)
        half = int(np.sin(angle) * distance / pixel) + 2

        def render(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """The least range in each pixel, and how far each point lies behind that."""
            ranges = np.sqrt(np.vecdot(offsets, offsets)) / pixel
            places = np.einsum("ij,nj->in", axes, offsets) / ranges * (distance / pixel**2)
            rows, columns = np.clip(places + half, 0, 2 * half - 1).astype(np.intp)
            np.minimum.at(image := np.full(4 * half * half, np.inf), pixels := rows * 2 * half + columns, ranges)
            return image.reshape(2 * half, -1), ranges - image[pixels]

        own, depths = render(offsets)
        scan, _ = render(self.offsets[within(self.directions, unit(middle)[None], angle)[1]])
        is_part = np.isfinite(own)
        ahead = np.subtract(scan, own, out=np.full_like(own, -np.inf), where=is_part & np.isfinite(scan))
        is_found = np.abs(ahead) < _STEP
        # A pixel's least range may come from a hole in either sampling, so its neighbours have to agree.
        is_through = (ahead >= _STEP) & (ndimage.minimum_filter(scan, 3) > ndimage.minimum_filter(own, 3) + _STEP / 2)
        is_through &= ndimage.binary_erosion(is_part)
        found, through = int(is_found.sum()), int(is_through.sum())
        return Silhouette(depths < _STEP, through / max(found + through, 1))
