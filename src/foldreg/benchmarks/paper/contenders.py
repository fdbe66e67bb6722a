"""What an experiment compares: foldreg's descriptors by name, model files, and folders of outside descriptors."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import foldreg
from foldreg.benchmarks.feature_matching import KEYPOINTS
from foldreg.benchmarks.paper.outside import OutsideFiles
from foldreg.benchmarks.paper.variants import Shown
from foldreg.descriptors.choice import DESCRIPTORS, FOLDNET, PYRAMID, choose_descriptor
from foldreg.descriptors.networks import network_notes
from foldreg.descriptors.patches import PATCH_POINTS
from foldreg.descriptors.ppf_foldnet import PAIR_FEATURE_KEY
from foldreg.errors import InputError, check_positive
from foldreg.io.damage import named


@dataclass(frozen=True)
class Settings:
    """The radius is in metres, and gives ppf-pyramid voxels a sixth as wide. The last two apply only to patches."""

    keypoints: int = KEYPOINTS
    radius: float = 0.3
    patch_points: int = PATCH_POINTS
    face_camera: bool = False

    def __post_init__(self) -> None:
        check_positive("radius", self.radius)


@dataclass(frozen=True)
class Own:
    """One of foldreg's descriptors, with its shipped weights or those in `model`."""

    label: str
    descriptor: str
    pair_feature: str | None = None
    model: Path | None = None
    model_digest: str | None = None

    def describe(self, shown: Shown, settings: Settings, threads: int | None = None) -> np.ndarray:
        """The features of the keypoints."""
        has_patches = self.descriptor != PYRAMID
        return foldreg.describe(
            foldreg.Cloud(shown.points, name=shown.name),
            descriptor=self.descriptor,
            keypoints=shown.keypoints,
            radius=settings.radius,
            patch_points=settings.patch_points if has_patches else PATCH_POINTS,
            viewpoint=shown.viewpoint if has_patches and settings.face_camera else None,
            model=self.model,
            threads=threads,
        ).features


Contender = Own | OutsideFiles


def find_contenders(given: Sequence[str]) -> list[Contender]:
    """Each is a descriptor's name, a model file or a folder, with `LABEL=` in front to name it in the results."""
    contenders = [_contender(text) for text in dict.fromkeys(given)]
    labels = [contender.label for contender in contenders]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"label {twice[0]!r}: would name two descriptors; tell them apart with LABEL=PATH")
    return contenders


def published_name(contender: Contender, settings: Settings) -> str:
    """What `published` calls it, if the paper has it."""
    if isinstance(contender, OutsideFiles):
        return contender.label.lower()
    if contender.pair_feature is None:
        return contender.descriptor
    own = "ppf-foldnet-5k" if settings.patch_points == 5000 else FOLDNET
    return {"paper": own, "xyz": "foldingnet"}.get(contender.pair_feature, "")


def file_digest(path: Path) -> str:
    with named(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _contender(text: str) -> Contender:
    label, _, what = text.partition("=") if "=" in text and not Path(text).exists() else ("", "", text)
    if what.lower() in DESCRIPTORS and (what in DESCRIPTORS or not Path(what).exists()):
        return Own(label or what.lower(), what.lower(), "paper" if what.lower() == FOLDNET else None)
    path = Path(what).expanduser()
    if not what or not path.exists():
        raise InputError(f"descriptor {what!r}: is no model file, no folder and none of {', '.join(DESCRIPTORS)}")
    if path.is_dir() and not any(path.glob("*.onnx")):
        return OutsideFiles(label or path.resolve().name, path)
    descriptor = choose_descriptor(None, path, "cpu").name
    return Own(label or what, descriptor, network_notes(path).get(PAIR_FEATURE_KEY), path, file_digest(path))
