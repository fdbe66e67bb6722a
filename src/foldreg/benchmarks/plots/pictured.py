"""Scans made ready for a picture: at one scale, downsampled, and rotated to face the viewer."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import foldreg
from foldreg.benchmarks.plots.splats import Dots, best_view
from foldreg.descriptors.choice import FOLDNET, choose_descriptor
from foldreg.descriptors.patch_pairs import Patches, gather_patches
from foldreg.descriptors.patches import PATCH_POINTS, RADIUS_IN_VOXELS, check_radius, patch_cloud
from foldreg.errors import InputError, check_positive
from foldreg.geometry.neighbours import build_tree
from foldreg.pose.planning import usual_voxel_size
from foldreg.scan import Scan, prepare


@dataclass(frozen=True)
class PlotSettings:
    """How scans are described and shown. By default the radius comes from the first scan."""

    descriptor: str | None = None
    model: Path | None = None
    radius: float | None = None
    up: str | None = None


class PicturedScan:
    """One scan. `dots` are in patch radii, from the scan's centre; `view` rotates them to face the viewer."""

    def __init__(self, clean: Scan, radius: float, look: PlotSettings) -> None:
        self._clean, self.radius, self._look = clean, radius, look
        cloud = patch_cloud(clean, clean.points[:1], radius)
        self.dots = Dots(cloud.points, cloud.normals)
        self.view = best_view(self.dots, look.up)

    @property
    def title(self) -> str:
        return Path(self._clean.name).name

    def sample(self, count: int) -> np.ndarray:
        """A seeded choice of up to `count` dots."""
        return np.random.default_rng(0).permutation(len(self.dots.points))[:count]

    def places(self, chosen: np.ndarray) -> np.ndarray:
        """Where these dots lie in the scan's own coordinates."""
        return self.dots.points[chosen].astype(np.float64) * self.radius + self._clean.centre

    def features(self, chosen: np.ndarray) -> np.ndarray:
        descriptor, model = self._look.descriptor, self._look.model
        return foldreg.describe(
            foldreg.Cloud(self._clean.points, name=self._clean.name),
            descriptor=descriptor or (None if model else FOLDNET),
            keypoints=self.places(chosen) - self._clean.centre,
            radius=self.radius,
            model=model,
        ).features

    def patches(self, chosen: np.ndarray) -> Patches:
        keypoints = self.dots.points[chosen].astype(np.float64) * self.radius
        cloud = patch_cloud(self._clean, keypoints, self.radius)
        cloud = cloud._replace(keypoints=self.dots.points[chosen])  # so that offsets lead to dots
        return gather_patches(cloud, build_tree(cloud.points), slice(None), PATCH_POINTS)

    def pose_in(self, other: PicturedScan) -> np.ndarray | None:
        """The 4x4 from this scan into the other, if `register` trusts it."""
        result = foldreg.register(*(each._clean.points + each._clean.centre for each in (self, other)))
        return result.transform if result.verdict == "aligned" else None


def prepare_scans(clouds: Sequence[Any], look: PlotSettings) -> list[PicturedScan]:
    """Prepare paths, Clouds or (N, 3) arrays."""
    choose_descriptor(look.descriptor, look.model, "cpu")
    if look.radius is not None:
        check_positive("radius", look.radius)
    scans: list[PicturedScan] = []
    for number, cloud in enumerate(clouds, start=1):
        scan = prepare(cloud, f"scan {number}")
        suited = usual_voxel_size(scan) * RADIUS_IN_VOXELS
        radius = scans[0].radius if scans else look.radius or suited
        try:
            check_radius(scan, radius, suited)
        except InputError as error:
            if scans:
                raise InputError(
                    f"{scan.name}: is not on the scale of {scans[0].title}; are they in one unit?"
                ) from error
            raise
        scans.append(PicturedScan(scan, radius, look))
    return scans
