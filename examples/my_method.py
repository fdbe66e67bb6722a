"""A method of your own: foldreg bench pairwise SET --method examples.my_method:register"""

import numpy as np


def register(source, target, resolution):
    """From (N, 3) arrays to the 4x4 that takes the source onto the target, or None. This one only joins centroids."""
    pose = np.eye(4)
    pose[:3, 3] = target.mean(axis=0) - source.mean(axis=0)
    return pose if np.linalg.norm(pose[:3, 3]) < 100 * resolution else None
