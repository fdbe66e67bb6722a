"""Running the trained networks, which are ONNX files inside the package."""

from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

FORMAT_KEY, FORMAT_VERSION = "foldreg.model", "1"


def run_model(path: Path, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    """The model's outputs. Each model is loaded once, and may be run from several threads at a time."""
    return _session(path).run(None, inputs)


@cache
def _session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # One thread a cloud: the operators are too small to share, and a session with no threads survives a fork.
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # no two clouds have the same shapes
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
