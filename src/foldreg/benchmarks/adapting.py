"""What `foldreg train FOLDER` gains: train on every second view of a set, with no poses, and measure on the others."""

import subprocess
import sys
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

import foldreg
from foldreg.benchmarks.feature_matching import INLIER_RATIO_TO_MATCH, match_errors
from foldreg.benchmarks.methods import FOLDREG, method_named
from foldreg.benchmarks.pairs import OBJECT_RMSE_LIMIT_IN_RESOLUTIONS
from foldreg.benchmarks.runner import Trial, attempt
from foldreg.benchmarks.scans import MIN_OVERLAP, ViewSet
from foldreg.benchmarks.summary import Table
from foldreg.errors import InputError

KEYPOINTS = 2000


def measure_adapting(own: ViewSet, out: Path, networks: Sequence[str], steps: int | None = None) -> Table:
    """Each network trains in its own folder under `out`, and resumes from there."""
    unseen, rows = list(own.views)[1::2], []
    pairs = [ends for ends in combinations(unseen, 2) if own.overlap(*ends) > MIN_OVERLAP]
    if not pairs or not isinstance(own.folder, Path):
        raise InputError(f"{own.name}: must be an unpacked folder in which every second view still overlaps another")
    voxel_size = 0.75 * foldreg.describe(own.views[unseen[0]].points).voxel_size  # about the search's finest
    reach = OBJECT_RMSE_LIMIT_IN_RESOLUTIONS * own.resolution

    def measure(network: str, model: Path | None) -> list[float]:
        described, method = {}, method_named(FOLDREG, descriptor=network, model=model)
        for name in unseen:
            keypoints = np.random.default_rng(0).permutation(points := own.views[name].points)[:KEYPOINTS]
            found = foldreg.describe(
                points, keypoints=keypoints, voxel_size=voxel_size, descriptor=network, model=model
            )
            described[name] = keypoints, found.features
        errors = [
            match_errors(described[source], described[target], own.truth(target, source)) for target, source in pairs
        ]
        ratios = np.array([np.mean(pair < reach) for pair in errors])
        right = sum(attempt(method, Trial.of(own.pair(*ends))).right for ends in pairs)
        return [100 * ratios.mean(), int(np.sum(ratios > INLIER_RATIO_TO_MATCH)), right]

    for network in networks:
        options = ["--network", network, "--out", out / network, *(["--steps", steps] if steps else [])]
        command = [sys.executable, "-m", "foldreg", "train", *own.files[::2], *options]
        training = subprocess.run([*map(str, command)], stdout=subprocess.PIPE, text=True)
        if training.returncode:
            raise InputError(f"{out / network}: the training did not finish")
        for label, model in {"shipped": None, "adapted": Path(training.stdout.strip())}.items():
            rows.append([f"{network}, {label}", *measure(network, model)])
    title = f"{own.name}: {len(pairs)} pairs of {len(unseen)} unseen views, after training on {len(own.files[::2])}"
    return Table(title, ["network", "inlier ratio %", "pairs over 5 % inliers", "pairs registered"], rows)
