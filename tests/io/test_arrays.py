import subprocess
import sys

import numpy as np
import pytest
import torch
import trimesh
from numpy.testing import assert_array_equal

from foldreg import io
from foldreg.errors import InputError
from foldreg.io.grids import range_grid

POINTS = np.array([[1.0, 2, 3], [9, 5, 6], [7, 8, 0], [2, 4, 8], [3, 3, 1], [0, 1, 5]])
NORMALS = np.tile([0, 0.6, 0.8], (6, 1))
FORMS = {
    "list": POINTS.tolist(),
    "uint8": POINTS.astype(np.uint8),
    "float16": POINTS.astype(np.float16),
    "big-endian": POINTS.astype(">f4"),
    "column-major": np.asfortranarray(POINTS),
    "batch of one": POINTS[None],
    "organised": POINTS.reshape(2, 3, 3),
    "with normals": np.hstack([POINTS, NORMALS]),
    "fields": np.rec.fromarrays(POINTS.T[::-1], names="z,y,x"),
}
OBJECTS = {
    "tensor": torch.tensor(POINTS, requires_grad=True),
    "bfloat16": torch.tensor(POINTS, dtype=torch.bfloat16),
    "trimesh cloud": trimesh.PointCloud(POINTS),
    "trimesh mesh": trimesh.Trimesh(POINTS, [[0, 1, 2]], process=False),
}


@pytest.mark.parametrize("form", FORMS | OBJECTS)
def test_in_memory(form):
    points = io.as_cloud((FORMS | OBJECTS)[form], "source").points
    assert_array_equal(points, POINTS)
    assert points.dtype == np.float64
    assert points.flags.c_contiguous


@pytest.mark.parametrize("form", FORMS)
def test_npy(tmp_path, form):
    np.save(tmp_path / "a.npy", FORMS[form])
    assert_array_equal(io.read(tmp_path / "a.npy").points, POINTS)


def test_a_plain_array_is_not_copied():
    cloud = io.as_cloud(POINTS, "source")
    assert cloud.points is POINTS
    assert io.surface_points(cloud) is POINTS
    assert io.as_cloud(cloud, "target") is cloud


def test_a_data_frame_is_read_by_its_headings():
    class Frame:
        columns = ("Z", "Y", "X")

        def __array__(self, dtype=None, copy=None):
            return POINTS[:, ::-1]

    assert_array_equal(io.as_cloud(Frame()).points, POINTS)
    for Frame.columns, cause in [(("Nord", "Ost", "Hoehe"), "do not name"), (("x (m)", "y (m)", "z (mm)"), "z in mm")]:
        with pytest.raises(InputError, match=cause):
            io.as_cloud(Frame())


def test_an_organised_cloud_keeps_its_grid(tmp_path):
    np.savez(tmp_path / "a.npz", xyz=POINTS.reshape(2, 3, 3), normals=NORMALS.reshape(2, 3, 3), mask=np.eye(2, 3))
    cloud = io.read(tmp_path / "a.npz")
    assert_array_equal(cloud.normals, NORMALS)
    assert cloud.attributes["mask"].tolist() == [1, 0, 0, 0, 1, 0]
    for name in ("b.npz", "b.pcd"):
        assert io.write(tmp_path / name, cloud) == []
        assert range_grid(io.read(tmp_path / name)).tolist() == [[0, 1, 2], [3, 4, 5]]
    assert io.write(tmp_path / "b.ply", cloud) == ["the grid of rows and columns"]
    assert io.write(tmp_path / "b.npy", POINTS.reshape(2, 3, 3)) == []
    assert_array_equal(np.load(tmp_path / "b.npy"), POINTS.reshape(2, 3, 3))


def test_masked_rows_are_invalid():
    assert np.isnan(io.as_cloud(np.ma.masked_equal(POINTS, 9)).points[1, 0])


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (POINTS.T, r"shape \(3, 6\), not \(N, 3\); transpose it"),
        (POINTS[:, :2], r"shape \(6, 2\)"),
        (POINTS.reshape(2, 3, 3).astype(np.uint8), "a picture"),
        (POINTS * 1j, "complex128"),
        ([[1, 2, 3], [4, 5]], "rows differ in length"),
        ([], "holds no points"),
        (None, "is a NoneType"),
    ],
)
def test_refusals(value, cause):
    with pytest.raises(InputError, match=f"^source: .*{cause}"):
        io.as_cloud(value, "source")


@pytest.mark.parametrize(
    "arrays",
    [
        {"arr_0": POINTS},
        {"normals": NORMALS, "xyz": POINTS, "pose": np.eye(4)},
        dict(zip("xyz", POINTS.T, strict=True)),
    ],
)
def test_npz(tmp_path, arrays):
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    cloud = io.read(tmp_path / "a.npz")
    assert_array_equal(cloud.points, POINTS)
    assert_array_equal(cloud.normals, arrays.get("normals"))
    assert io.write(tmp_path / "b.ply", cloud) == ["pose"] * ("pose" in arrays)


def test_numpy_file_refusals(tmp_path, saved):
    np.savez(tmp_path / "a.npz", first=POINTS, second=POINTS)
    with pytest.raises(InputError, match=r"which array holds the points \(first, second\)"):
        io.read(tmp_path / "a.npz")
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(InputError, match="pickled"):
        io.read(tmp_path / "a.npy")
    np.save(tmp_path / "a.npy", POINTS)
    content = (tmp_path / "a.npy").read_bytes().replace(b"(6, 3), }" + b" " * 10, b"(60000000000, 3), }")
    with pytest.raises(InputError, match="claims 60,000,000,000 points, but it holds only 6"):
        io.read(saved("b.npy", content))


def test_no_large_library_is_imported():
    script = "import sys, foldreg.io; foldreg.io.as_cloud([[1, 2, 3]]); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "open3d", "trimesh", "laspy", "pye57"} & set(modules)
