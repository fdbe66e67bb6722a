"""From evidence to chances: a small trained network scores each pose."""

from pathlib import Path

import numpy as np

from foldreg.descriptors.networks import run_model

WEIGHTS = Path(__file__).with_name("ranker.onnx")


def score_poses(features: np.ndarray, weights: Path = WEIGHTS) -> np.ndarray:
    """For each row of evidence, the log-odds of that pose being right against none being right."""
    return run_model(weights, {"features": features})[0].astype(np.float64)


def chances(scores: np.ndarray) -> np.ndarray:
    """The chance that each of several distinct poses is the right one. What is left of 1 is that none is."""
    return np.exp(scores - np.logaddexp.reduce(scores, initial=0.0))
