"""The ways in which a fragment is put before a descriptor: as stored, moved, turned about z, or thinned."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from foldreg.benchmarks.feature_matching import keypoint_rows
from foldreg.benchmarks.pairs import generator_for, motion_for
from foldreg.benchmarks.threedmatch import Scene
from foldreg.errors import InputError
from foldreg.geometry.transforms import apply_transform, rigid


class Shown(NamedTuple):
    """A fragment as a descriptor meets it. `motion` took it here from its stored frame."""

    name: str
    points: np.ndarray
    keypoints: np.ndarray
    viewpoint: np.ndarray
    motion: np.ndarray


@dataclass(frozen=True)
class Variant:
    name: str
    moved: bool = False
    degrees_about_z: int = 0
    keep_one_in: int = 1

    def show(self, scene: Scene, fragment: int, keypoints: int) -> Shown:
        """Every variant has the same keypoints, chosen before any thinning."""
        name, scan = f"{scene.name}/{fragment}", scene.load(fragment)
        turn = rigid(Rotation.from_euler("z", self.degrees_about_z, degrees=True).as_matrix(), np.zeros(3))
        motion = turn @ motion_for(name, scan, plain=not self.moved)
        points = apply_transform(motion, scan.points)
        kept = generator_for(f"{name}/sparse").permutation(len(points)) % self.keep_one_in == 0
        places = points[keypoint_rows(name, len(points), keypoints)]
        return Shown(f"{self.name}/{name}", points[kept], places, motion[:3, 3], motion)


PLAIN, ROTATED = Variant("plain"), Variant("rotated", moved=True)
SPARSE = (PLAIN, *(Variant(f"sparse-{step}", keep_one_in=step) for step in (2, 4, 8, 16)))
TURNED = (PLAIN, *(Variant(f"turned-{degrees}", degrees_about_z=degrees) for degrees in range(60, 360, 60)))
VARIANTS = {variant.name: variant for variant in (PLAIN, ROTATED, *SPARSE, *TURNED)}


def variant_named(name: str) -> Variant:
    if name not in VARIANTS:
        raise InputError(f"variant {name!r}: unknown; choose from {', '.join(VARIANTS)}")
    return VARIANTS[name]


class Condition(NamedTuple):
    """How the two fragments of each pair are shown."""

    source: Variant
    target: Variant

    @classmethod
    def both(cls, variant: Variant) -> "Condition":
        return cls(variant, variant)
