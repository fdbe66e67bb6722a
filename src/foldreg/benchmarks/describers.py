"""The descriptors under test: foldreg's by name or model file, Open3D's, and folders from other software."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

import foldreg
from foldreg.benchmarks import peers
from foldreg.benchmarks.feature_matching import Described, ShownFragment
from foldreg.benchmarks.outside import OutsideDescriber
from foldreg.benchmarks.results import model_digest
from foldreg.benchmarks.views import SensorView
from foldreg.descriptors.choice import DESCRIPTORS, FOLDNET, PYRAMID, choose_descriptor
from foldreg.descriptors.networks import network_notes
from foldreg.descriptors.patches import PATCH_POINTS
from foldreg.descriptors.ppf_foldnet import PAIR_FEATURE_KEY
from foldreg.errors import InputError
from foldreg.executors.fingerprint import digest_files


@dataclass(frozen=True)
class OwnDescriber:
    """One of foldreg's descriptors, with its shipped weights or those in `model`.

    The radius is in metres, and gives ppf-pyramid voxels a sixth as wide. The next two apply only to patches.
    """

    label: str
    descriptor: str
    model: Path | None = None
    model_digest: str = ""
    radius: float = 0.3
    patch_points: int = PATCH_POINTS
    face_camera: bool = False
    threads: int | None = None

    @classmethod
    def of(cls, label: str, descriptor: str | None, model: Path | None, **settings: Any) -> OwnDescriber:
        return cls(label, choose_descriptor(descriptor, model, "cpu").name, model, model_digest(model), **settings)

    def __call__(self, shown: ShownFragment) -> Described:
        has_patches = self.descriptor != PYRAMID
        found = foldreg.describe(
            foldreg.Cloud(shown.points, name=shown.name),
            descriptor=self.descriptor,
            keypoints=shown.keypoints,
            radius=self.radius,
            patch_points=self.patch_points if has_patches else PATCH_POINTS,
            viewpoint=shown.viewpoint if has_patches and self.face_camera else None,
            model=self.model,
            threads=self.threads,
        )
        if self.model and not self.model_digest.startswith(digest_files([self.model])):
            raise InputError(f"{self.model}: changed during the run; measure a copy of it")
        return shown.keypoints, found.features

    def fingerprint(self, _: Iterable[str]) -> object:
        """All that decides its features, besides the fragments and foldreg's code."""
        return self.descriptor, self.model_digest, self.radius, self.patch_points, self.face_camera

    @property
    def pair_feature(self) -> str | None:
        if self.descriptor != FOLDNET:
            return None
        return network_notes(self.model).get(PAIR_FEATURE_KEY) if self.model else "paper"

    @property
    def published_name(self) -> str:
        """What `published` calls it, if the paper has it."""
        own = "ppf-foldnet-5k" if self.patch_points == 5000 else FOLDNET
        return {None: self.descriptor, "paper": own, "xyz": "foldingnet"}.get(self.pair_feature, "")


NamedDescriber = OwnDescriber | OutsideDescriber


def find_describers(given: Sequence[str], **settings: Any) -> list[NamedDescriber]:
    """Each is a descriptor's name, a model file or a folder, with `LABEL=` in front to name it in the results."""
    describers: list[NamedDescriber] = []
    for text in dict.fromkeys(given):
        label, _, what = text.partition("=") if "=" in text and not Path(text).exists() else ("", "", text)
        path = Path(what).expanduser()
        if what.lower() in DESCRIPTORS and (what in DESCRIPTORS or not path.exists()):
            describer: NamedDescriber = OwnDescriber.of(label or what.lower(), what.lower(), None, **settings)
        elif not what or not path.exists():
            raise InputError(f"descriptor {what!r}: is no model file, no folder and none of {', '.join(DESCRIPTORS)}")
        elif path.is_dir() and not any(path.glob("*.onnx")):
            describer = OutsideDescriber(label or path.resolve().name, path)
        else:
            describer = OwnDescriber.of(label or what, None, path, **settings)
        if any(describer.label == other.label for other in describers):
            raise InputError(f"label {describer.label!r}: would name two descriptors; tell them apart with LABEL=PATH")
        describers.append(describer)
    return describers


def describe_with_open3d(voxel_size: float, shown: ShownFragment) -> Described:
    """Each keypoint gets the FPFH of the voxel nearest to it."""
    cloud, features = peers.open3d_fpfh(SensorView.of(foldreg.Cloud(shown.points), shown.viewpoint), voxel_size)
    return shown.keypoints, np.asarray(features.data).T[KDTree(np.asarray(cloud.points)).query(shown.keypoints)[1]]
