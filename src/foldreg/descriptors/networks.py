"""Running the networks, which are ONNX files: the package's own, or those that `foldreg train` wrote."""

from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
import onnxruntime

from foldreg.errors import InputError

FORMAT_KEY, FORMAT_VERSION = "foldreg.model", "1"
DESCRIPTOR_KEY = "foldreg.descriptor"

Weights = Path | bytes
"""An ONNX file, or what it holds."""
Device = Literal["cpu", "cuda"]
_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


def run_network(weights: Weights, inputs: dict[str, np.ndarray], device: Device = "cpu") -> list[np.ndarray]:
    """The network's outputs. Each network is loaded once, and may be run from several threads at a time."""
    return load_network(weights, device).run(None, inputs)


def check_device(device: str) -> None:
    if device not in tuple(_PROVIDERS):
        raise InputError(f"device: must be 'cpu' or 'cuda', not {device!r}")
    if _PROVIDERS[device] not in onnxruntime.get_available_providers():
        raise InputError(
            "device 'cuda': needs an NVIDIA GPU and onnxruntime's GPU build: "
            'pip uninstall onnxruntime && pip install "onnxruntime-gpu[cuda,cudnn]"'
        )


def network_notes(weights: Weights, device: Device = "cpu") -> dict[str, str]:
    """The file's metadata entries."""
    return load_network(weights, device).get_modelmeta().custom_metadata_map


def load_network(weights: Weights, device: Device) -> onnxruntime.InferenceSession:
    """The network's session, which is loaded again only if the file has changed."""
    if isinstance(weights, bytes):
        return _session(weights, (), device)
    stat = weights.stat()
    return _session(weights, (stat.st_ino, stat.st_size, stat.st_mtime_ns), device)


@lru_cache(maxsize=16)
def _session(weights: Weights, _stamp: tuple[int, ...], device: Device) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # it would warn of the decoder's weights, which only training reads
    # One thread a cloud: the operators are too small to share, and a session with no threads survives a fork.
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # no two clouds have the same shapes
    options.enable_cpu_mem_arena = False  # it would keep the memory of the largest cloud for good
    if device == "cuda":
        onnxruntime.preload_dlls()  # finds CUDA where pip put it
    session = onnxruntime.InferenceSession(weights, options, providers=[_PROVIDERS[device]])
    if _PROVIDERS[device] not in session.get_providers():  # it falls back to the CPU on its own
        raise InputError(f"device {device!r}: onnxruntime finds no GPU that it can use on this machine")
    return session
