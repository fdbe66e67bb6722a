"""Descriptors made by other software: the fragments that it is given, and the files that it hands back."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from foldreg.benchmarks.feature_matching import INLIER_CENTIMETRES, PLAIN, Described, ShownFragment, Variant
from foldreg.benchmarks.pairs import generator_for
from foldreg.benchmarks.threedmatch import Scene
from foldreg.errors import InputError
from foldreg.executors import Track
from foldreg.io.atomic import atomic_write, check_writable
from foldreg.io.damage import named
from foldreg.io.named_arrays import read_arrays

FORMAT_VERSION = 1
_FILE_NAME = re.compile(r"cloud_bin_(\d+)(\..*)?\.npz", re.IGNORECASE)


def export_fragments(
    folder: Path, scenes: Sequence[Scene], variants: Sequence[Variant], keypoints: int, overwrite: bool, track: Track
) -> int:
    """Write `<variant>/<scene>/cloud_bin_<N>.npz`, with the fields of `ShownFragment`. Gives the number of files."""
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
class OutsideDescriber:
    """A folder laid out as `export_fragments` does it. The folder of the plain variant may be left out."""

    label: str
    folder: Path
    pair_feature = None

    def __call__(self, shown: ShownFragment) -> Described:
        """The file's finite rows, or a seeded choice of as many as there are keypoints."""
        points, features = read_arrays(path := self._path(shown.name), ["points", "features"])
        with named(path):
            if points.shape[1:] != (3,) or features.ndim != 2 or len(features) != len(points) or not features.size:
                raise InputError(f"has points {points.shape} and features {features.shape}, not (K, 3) and (K, D)")
            rows = np.flatnonzero(np.isfinite(points).all(axis=1) & np.isfinite(features).all(axis=1))
            if len(rows) == 0:
                raise InputError("holds no row whose point and features are all finite")
            if len(rows) > len(shown.keypoints):
                rows = generator_for(f"{len(rows)} rows").choice(rows, len(shown.keypoints), replace=False)
            fragment, reach = KDTree(np.concatenate([shown.points, shown.keypoints])), INLIER_CENTIMETRES / 100
            if np.median(fragment.query(points[rows], distance_upper_bound=reach)[0]) > reach:
                raise InputError("its points do not lie on the fragment; describe what `bench paper export` writes")
        return points[rows].astype(np.float64), features[rows].astype(np.float32)

    def fingerprint(self, shown_names: Iterable[str]) -> object:
        digest = hashlib.sha256()
        for path in map(self._path, shown_names):
            with named(path):
                digest.update(path.read_bytes())
        return digest.hexdigest()

    @property
    def published_name(self) -> str:
        return self.label.lower()

    def holds(self, variant: Variant) -> bool:
        return variant == PLAIN or (self.folder / variant.name).is_dir()

    def _path(self, shown_name: str) -> Path:
        variant, scene, fragment = shown_name.split("/")
        place = self.folder / variant / scene
        if variant == PLAIN.name and not place.parent.is_dir():
            place = self.folder / scene
        if not place.is_dir():
            raise InputError(f"{place}: no such folder; lay the files out as `foldreg bench paper export` does")
        names = (_FILE_NAME.fullmatch(path.name) for path in place.glob("*"))
        found = sorted(name[0] for name in names if name and int(name[1]) == int(fragment))
        if len(found) != 1:
            held = f"both {found[0]} and {found[1]}" if found else f"no cloud_bin_{fragment}.npz"
            raise InputError(f"{place}: holds {held}; it needs one file for each fragment")
        return place / found[0]
