"""Make the two example scans: depth-camera views of one generated room, the source in a random pose.

Needs the `train` extra. Run it as `python examples/generate.py`.
"""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from foldreg import io
from foldreg.geometry.downsampling import downsample
from foldreg.geometry.transforms import apply_transform, invert, random_motion
from foldreg.training.scenes import generate_scans

SPACING = 0.03
WANTED_OVERLAP = 0.55


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.isfinite(KDTree(second).query(first, distance_upper_bound=1.5 * SPACING)[0]).mean())


if __name__ == "__main__":
    rng, folder = np.random.default_rng(3), Path(__file__).parent
    target, *others = (scan.points for scan in generate_scans("room", rng))
    source = min(others, key=lambda points: abs(overlap(points, target) - WANTED_OVERLAP))
    motion = random_motion(rng, reach=3)
    for name, points in {"source": apply_transform(motion, source), "target": target}.items():
        io.write(folder / f"{name}.ply", downsample(points, SPACING).astype(np.float32), overwrite=True)
    io.write_matrix(folder / "true-pose.txt", invert(motion), overwrite=True)
