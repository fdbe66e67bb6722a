"""A small set of meshes whose answers are known: three overlapping views of one hilly surface, and one far away."""

from itertools import combinations

import numpy as np
import pytest

import foldreg
from foldreg.benchmarks.scans import read_view_set
from foldreg.geometry.resolution import grid_triangles
from foldreg.geometry.transforms import apply_transform, invert, random_motion

SIDE = 30
STARTS = {"view1.ply": 0, "view2.ply": 6, "view10.ply": 12, "view11.ply": 200}


def hills(start):
    """A mesh with cells of side 1, whose columns begin at x = `start`."""
    y, x = np.mgrid[SIDE:0:-1, start : start + SIDE].reshape(2, -1)
    points = np.column_stack([x, y, np.sin(x / 3 + y * y / 200) + np.cos(y / 4 + x * x / 300) - 100])
    return foldreg.Cloud(points, faces=grid_triangles(points, np.arange(SIDE**2).reshape(SIDE, SIDE)))


def records(matrices):
    lines = [f"{name} " + " ".join(map(repr, matrix.ravel().tolist())) for name, matrix in matrices.items()]
    return "\n".join([f"Number of views {len(lines)}", *lines])


@pytest.fixture(scope="session")
def poses():
    rng = np.random.default_rng(0)
    return {name: random_motion(rng, reach=20.0) for name in STARTS}


@pytest.fixture(scope="session")
def room_truth(poses):
    """The text of the Room's file for the same views."""
    pairs = enumerate(combinations(enumerate(poses.values()), 2))
    return records({f"{p}_{i}_{j}.ply": invert(target) @ source for p, ((i, target), (j, source)) in pairs})


@pytest.fixture
def folder(tmp_path, poses):
    folder = tmp_path / "hills"
    folder.mkdir()
    for name, start in STARTS.items():
        mesh = hills(start)
        foldreg.write(folder / name, foldreg.Cloud(apply_transform(invert(poses[name]), mesh.points), faces=mesh.faces))
    (folder / "groundTruth.txt").write_text(records(dict(reversed(poses.items()))))
    return folder


@pytest.fixture(scope="session")
def load():
    def load(path):
        views = read_view_set(path)
        assert views.resolution  # reads the views
        return views

    return load
