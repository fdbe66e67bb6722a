from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from foldreg.geometry.transforms import apply_transform, rigid

HALF_SIZE = np.array([0.9, 0.7, 1.3])
SMALL_CAMERA = np.array([[90.0, 0, 62], [0, 92, 49], [0, 0, 1]])


def pose_at(step):
    turn = Rotation.from_euler("yx", [0.4 + 0.03 * step, 0.3 - 0.01 * step])
    return rigid(turn.as_matrix(), np.array([0.01, 0.004, -0.01]) * step)


def save_depth(path, pose, scale=1000, camera=SMALL_CAMERA, shape=(96, 128)):
    """What a camera inside a box sees, with a patch of each of the two values that mean no depth."""
    rows, columns = np.indices(shape)
    rays = np.dstack([columns, rows, np.ones(shape)]) @ (pose[:3, :3] @ np.linalg.inv(camera)).T
    depth = ((np.sign(rays) * HALF_SIZE - pose[:3, 3]) / rays).min(axis=2)
    values = np.rint(depth * scale).astype(np.uint16)
    values[:8, :8], values[-8:, -8:] = 65535, 0
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path, "PNG")


def save_sequence(folder, steps, world=None, **picture):
    for index, step in enumerate(steps):
        save_depth(folder / f"frame-{index:06}.depth.png", pose_at(step), **picture)
        pose = pose_at(step) if world is None else world @ pose_at(step)
        np.savetxt(folder / f"frame-{index:06}.pose.txt", pose, delimiter="\t", newline="\t\r\n")


def heights(points, pose):
    """How far outside the box's walls the points of a fragment with this pose lie."""
    return (np.abs(apply_transform(pose, points)) - HALF_SIZE).max(axis=1)


@pytest.fixture
def box():
    """A box-shaped room, and a camera that moves in it."""
    return SimpleNamespace(
        camera=SMALL_CAMERA, pose_at=pose_at, save_depth=save_depth, save_sequence=save_sequence, heights=heights
    )


@pytest.fixture
def scene(tmp_path):
    """Seven frames in the layout of 3DMatch's download."""
    folder = tmp_path / "my scene"
    save_sequence(folder / "seq-01", range(7))
    np.savetxt(folder / "camera-intrinsics.txt", SMALL_CAMERA)
    return folder
