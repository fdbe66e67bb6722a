"""What `foldreg train FOLDER` gains: train on every second view of a set, with no poses, and measure on the others.

python experiments/adapting.py data/objects/kinect_frog runs/adapting
"""

import shutil
import subprocess
import sys
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import foldreg
from foldreg.benchmarks.scans import read_view_set
from foldreg.geometry.mutual import mutual_nearest
from foldreg.geometry.transforms import apply_transform

KEYPOINTS = 2000
NEAR = 5  # mesh resolutions, for a match and for a pose

folder, out = map(Path, sys.argv[1:])
views = read_view_set(folder)
seen, unseen = list(views.poses)[::2], list(views.poses)[1::2]
(out / "scans").mkdir(parents=True, exist_ok=True)
for name in seen:
    shutil.copy(folder / name, out / "scans")

clouds = {name: foldreg.read(folder / name).points for name in unseen}
clouds = {name: points[np.isfinite(points).all(1)] for name, points in clouds.items()}
keypoints = {name: np.random.default_rng(0).permutation(points)[:KEYPOINTS] for name, points in clouds.items()}
placed = {name: apply_transform(views.poses[name], points) for name, points in keypoints.items()}
reach = NEAR * views.resolution
pairs = [(a, b) for a, b in combinations(unseen, 2) if np.mean(KDTree(placed[b]).query(placed[a])[0] < reach) > 0.1]
voxel_size = 0.75 * foldreg.describe(clouds[unseen[0]]).voxel_size  # about the search's finest


def measure(**choice) -> str:
    describe = partial(foldreg.describe, voxel_size=voxel_size, **choice)
    features = {name: describe(clouds[name], keypoints=keypoints[name]).features for name in unseen}
    ratios, right = [], 0
    for a, b in pairs:
        rows, columns = mutual_nearest(features[a], features[b])
        ratios.append(np.mean(np.linalg.norm(placed[a][rows] - placed[b][columns], axis=1) < reach))
        found = apply_transform(
            views.poses[b] @ foldreg.register(clouds[a], clouds[b], **choice).transform, keypoints[a]
        )
        right += np.sqrt(np.square(found - placed[a]).sum(1).mean()) < reach
    return f"inlier ratio {np.mean(ratios):.1%}, matched {np.sum(np.array(ratios) > 0.05)}, registered {right}"


report = [f"{len(seen)} views learned from; {len(pairs)} pairs of the {len(unseen)} others"]
for network in ("ppf-pyramid", "ppf-foldnet"):
    command = [sys.executable, "-m", "foldreg", "train", out / "scans", "--network", network, "--out", out / network]
    model = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
    report += [f"{network}, shipped: {measure(descriptor=network)}", f"{network}, adapted: {measure(model=model)}"]
sys.stdout.write("\n".join(report) + "\n")
