"""The descriptors by name, and the model files that stand in for the shipped weights."""

import os
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from foldreg.descriptors import ppf_pyramid
from foldreg.descriptors.networks import (
    DESCRIPTOR_KEY,
    FORMAT_KEY,
    FORMAT_VERSION,
    Device,
    check_device,
    load_model,
    model_notes,
)
from foldreg.descriptors.protocol import PatchDescriptor
from foldreg.errors import InputError

PYRAMID, FOLDNET = "ppf-pyramid", "ppf-foldnet"
DESCRIPTORS = (PYRAMID, FOLDNET, "fpfh", "shot", "spin-images")


@dataclass(frozen=True)
class Choice:
    """A descriptor, with its model file if that is not the shipped one."""

    name: str
    model: Path | None
    device: Device

    @property
    def is_default(self) -> bool:
        return self.name == PYRAMID and self.model is None

    def patch_descriptor(self, patch_points: int) -> PatchDescriptor:
        """For any but ppf-pyramid. Each is a function in a module of its own name, loaded only when it is wanted."""
        function = self.name.replace("-", "_")
        module = import_module(f"foldreg.descriptors.{function}")
        if self.name != FOLDNET:
            return getattr(module, function)
        weights = self.model or module.WEIGHTS
        return partial(module.ppf_foldnet, patch_points=patch_points, weights=weights, device=self.device)


def choose_descriptor(name: Any, model: Any, device: Device) -> Choice:
    """Check the caller's choice. With no name, it is the model's descriptor, or else ppf-pyramid."""
    if name is not None and name not in DESCRIPTORS:
        raise InputError(f"descriptor {name!r}: unknown; choose from {', '.join(DESCRIPTORS)}")
    check_device(device)
    if model is None:
        return Choice(name or PYRAMID, None, device)
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"model: must be the path of a model file, not {model!r}")
    held = _descriptor_in(Path(model), device)
    if name not in (None, held):
        raise InputError(f"{model}: is a {held} model, but the descriptor asked for is {name}")
    return Choice(held, Path(model), device)


def _descriptor_in(model: Path, device: Device) -> str:
    if not model.is_file():
        cause = "is a folder; give the .onnx file that `foldreg train` wrote" if model.is_dir() else "no such file"
        raise InputError(f"{model}: {cause}")
    try:
        notes = model_notes(model, device)
    except InputError:
        raise
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise InputError(f"{model}: not a model (.onnx) that `foldreg train` wrote, or a damaged one") from error
    if FORMAT_KEY not in notes:
        raise InputError(f"{model}: not a foldreg model")
    if notes[FORMAT_KEY] != FORMAT_VERSION:
        raise InputError(f"{model}: has model format {notes[FORMAT_KEY]}, which needs a newer foldreg")
    # The entry is optional for ppf-pyramid, which its inputs tell from a ranker.
    given, usual = (
        [port.name for port in load_model(path, device).get_inputs()] for path in (model, ppf_pyramid.WEIGHTS)
    )
    held = PYRAMID if given == usual else notes.get(DESCRIPTOR_KEY)
    if held not in (PYRAMID, FOLDNET):
        raise InputError(f"{model}: holds no descriptor network; give ppf_pyramid.onnx or ppf_foldnet.onnx")
    return held
