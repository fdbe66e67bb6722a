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
    Weights,
    check_device,
    load_network,
    network_notes,
)
from foldreg.descriptors.protocol import PatchDescriptor
from foldreg.errors import InputError
from foldreg.model import RANKER, Model

PYRAMID, FOLDNET = "ppf-pyramid", "ppf-foldnet"
DESCRIPTORS = (PYRAMID, FOLDNET, "fpfh", "shot", "spin-images")
SUPERVISED = ("ppfnet", "cgf", "3dmatch")  # these have no shipped weights


@dataclass(frozen=True)
class Choice:
    """A descriptor, and the model that the search runs."""

    name: str
    model: Model
    patch_weights: Path | None = None  # of a network that describes patches, in place of any that ship

    def patch_descriptor(self, patch_points: int) -> PatchDescriptor:
        """For any but ppf-pyramid. Each is loaded only when it is wanted."""
        if self.name in SUPERVISED:
            describe = import_module("foldreg.descriptors.supervised").describe_supervised
            return partial(describe, name=self.name, weights=self.patch_weights, device=self.model.device)
        function = self.name.replace("-", "_")
        module = import_module(f"foldreg.descriptors.{function}")
        if self.name != FOLDNET:
            return getattr(module, function)
        weights = self.patch_weights or module.WEIGHTS
        return partial(module.ppf_foldnet, patch_points=patch_points, weights=weights, device=self.model.device)


def choose_descriptor(name: Any, model: Any, device: Device) -> Choice:
    """Check the caller's choice. With no name, it is the model's descriptor, or else ppf-pyramid."""
    if name is not None and name not in DESCRIPTORS + SUPERVISED:
        raise InputError(f"descriptor {name!r}: unknown; choose from {', '.join(DESCRIPTORS)}")
    check_device(device)
    if model is None and name in SUPERVISED:
        raise InputError(
            f"descriptor {name!r}: has no shipped weights; give a model from `foldreg train --network {name}`"
        )
    if model is None:
        return Choice(name or PYRAMID, Model(device=device))
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"model: must be the path of a model file, not {model!r}")
    held = _descriptor_in(Path(model), device)
    if name not in (None, held):
        raise InputError(f"{model}: is a {held} model, but the descriptor asked for is {name}")
    if held != PYRAMID:
        return Choice(held, Model(device=device), Path(model))
    return Choice(held, Model(Path(model).read_bytes(), _ranker_for(Path(model)), device=device))


def _ranker_for(descriptor: Path) -> Weights:
    """The ranker that `foldreg train` fitted to this descriptor and left beside it, or else the shipped one."""
    ranker = descriptor.with_name(RANKER.name)
    if descriptor.name != ppf_pyramid.WEIGHTS.name or not ranker.exists():
        return RANKER
    _notes(ranker, "cpu")
    if _inputs(ranker, "cpu") != _inputs(RANKER, "cpu"):
        raise InputError(f"{ranker}: is not a ranker that `foldreg train` wrote; move it away from {descriptor.name}")
    return ranker.read_bytes()


def _descriptor_in(model: Path, device: Device) -> str:
    named = _notes(model, device).get(DESCRIPTOR_KEY, "")
    # The entry is optional for ppf-pyramid, which its inputs tell from a ranker.
    held = PYRAMID if _inputs(model, device) == _inputs(ppf_pyramid.WEIGHTS, device) else named
    if held not in (PYRAMID, FOLDNET, *SUPERVISED):
        raise InputError(f"{model}: holds no descriptor network; give ppf_pyramid.onnx or ppf_foldnet.onnx")
    return held


def _inputs(network: Path, device: Device) -> list[tuple[str, list[int]]]:
    return [(port.name, port.shape[1:]) for port in load_network(network, device).get_inputs()]


def _notes(model: Path, device: Device) -> dict[str, str]:
    if not model.is_file():
        cause = "is a folder; give the .onnx file that `foldreg train` wrote" if model.is_dir() else "no such file"
        raise InputError(f"{model}: {cause}")
    try:
        notes = network_notes(model, device)
    except InputError:
        raise
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise InputError(f"{model}: not a model (.onnx) that `foldreg train` wrote, or a damaged one") from error
    if FORMAT_KEY not in notes:
        raise InputError(f"{model}: not a foldreg model")
    if notes[FORMAT_KEY] != FORMAT_VERSION:
        raise InputError(f"{model}: has model format {notes[FORMAT_KEY]}, which needs a newer foldreg")
    return notes
