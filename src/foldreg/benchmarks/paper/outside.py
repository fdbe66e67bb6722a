"""Descriptors made by other software: the fragments that it is given, and the files that it hands back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from foldreg.benchmarks.feature_matching import INLIER_DISTANCE, Described
from foldreg.benchmarks.pairs import generator_for
from foldreg.benchmarks.paper.variants import PLAIN, Shown, Variant
from foldreg.benchmarks.threedmatch import Scene
from foldreg.errors import InputError
from foldreg.executors import Track
from foldreg.io.atomic import atomic_write, check_writable
from foldreg.io.damage import named
from foldreg.io.named_arrays import read_arrays

FORMAT_VERSION = 1
_FILE_NAME = re.compile(r"cloud_bin_(\d+)(\..*)?\.npz", re.IGNORECASE)


def export_fragments(
    folder: Path,
    scenes: Sequence[Scene],
    variants: Sequence[Variant],
    keypoints: int,
    *,
    overwrite: bool = False,
    track: Track = iter,
) -> int:
    """Write `<variant>/<scene>/cloud_bin_<N>.npz`, with the fields of `Shown`. Gives the number of files."""
    files = {
        folder / variant.name / scene.name / f"cloud_bin_{fragment}.npz": (variant, scene, fragment)
        for scene in scenes
        for variant in variants
        for fragment in scene.fragments
    }
    for path in files:
        with named(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
        check_writable(path, overwrite=overwrite)
    for path, (variant, scene, fragment) in track(list(files.items())):
        shown = variant.show(scene, fragment, keypoints)
        with atomic_write(path, overwrite=overwrite) as temporary:
            np.savez(temporary, format_version=FORMAT_VERSION, **shown._asdict())
    return len(files)


@dataclass(frozen=True)
class OutsideFiles:
    """A folder laid out as `export_fragments` does it. The folder of the plain variant may be left out."""

    label: str
    folder: Path

    def holds(self, variant: Variant) -> bool:
        return variant == PLAIN or (self.folder / variant.name).is_dir()

    def path(self, variant: Variant, scene: Scene, fragment: int) -> Path:
        place = self.folder / variant.name / scene.name
        if variant == PLAIN and not place.parent.is_dir():
            place = self.folder / scene.name
        if not place.is_dir():
            raise InputError(f"{place}: no such folder; lay the files out as `foldreg bench paper export` does")
        names = (_FILE_NAME.fullmatch(path.name) for path in place.glob("*"))
        found = sorted(name[0] for name in names if name and int(name[1]) == fragment)
        if len(found) != 1:
            held = f"both {found[0]} and {found[1]}" if found else f"no cloud_bin_{fragment}.npz"
            raise InputError(f"{place}: holds {held}; it needs one file for each fragment")
        return place / found[0]


def read_described(path: Path, shown: Shown, most: int) -> Described:
    """The finite rows of a file that describes `shown`, or a seeded choice of `most` of them."""
    points, features = read_arrays(path, ["points", "features"])
    with named(path):
        if points.shape[1:] != (3,) or features.ndim != 2 or len(features) != len(points) or not features.size:
            raise InputError(f"has points {points.shape} and features {features.shape}, not (K, 3) and (K, D)")
        rows = np.flatnonzero(np.isfinite(points).all(axis=1) & np.isfinite(features).all(axis=1))
        if len(rows) == 0:
            raise InputError("holds no row whose point and features are all finite")
        if len(rows) > most:
            rows = generator_for(f"{len(rows)} rows").choice(rows, most, replace=False)
        fragment = KDTree(np.concatenate([shown.points, shown.keypoints]))
        if np.median(fragment.query(points[rows], distance_upper_bound=INLIER_DISTANCE)[0]) > INLIER_DISTANCE:
            raise InputError("its points do not lie on the fragment; describe what `foldreg bench paper export` writes")
    return points[rows].astype(np.float64), features[rows].astype(np.float32)
