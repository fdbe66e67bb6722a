import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

from foldreg import io
from foldreg.cloud import Cloud
from foldreg.errors import InputError

QUARTER_TURN = np.array([[0.0, -1, 0, 10], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
TEXTURED = """mtllib a.mtl
v 0 0 0
v 2 0 0 # a corner
v 2 0 1
v 0 0 1
vt 0.5 0.5
vn 0 -1 0
usemtl brick
f -4/1/1 -3/1/1 \\
  -2/1/1 -1/1/1
"""


@pytest.mark.parametrize(
    ("name", "kind"), [("a.ply", "ply"), ("a.obj", "obj"), ("a.stl", "stl"), ("a.STL", "stl_ascii")]
)
def test_a_box_of_twelve_triangles_is_sampled_evenly(saved, name, kind):
    half = np.array([0.5, 1, 2])
    cloud = io.read(saved(name, trimesh.creation.box(2 * half).export(file_type=kind)))
    assert len(cloud.faces) == 12
    points = io.surface_points(cloud)
    assert_allclose((np.abs(points) / half).max(axis=1), 1)
    assert_allclose(np.isclose(np.abs(points), half).mean(axis=0), np.array([8, 4, 2]) / 14, atol=1e-3)
    counts, _, _ = np.histogram2d(*points[points[:, 0] == 0.5, 1:].T, bins=8)
    assert counts.std() < 0.03 * counts.mean()
    assert_array_equal(points, io.surface_points(cloud))


def test_loose_and_invalid_vertices_join_the_samples():
    vertices = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [np.nan, 0, 0], [5, 5, 5]])
    points = io.surface_points(Cloud(vertices, faces=np.array([[0, 1, 2], [0, 1, 3]])))
    assert_array_equal(points[-2:], vertices[3:])
    assert (points[:-2].sum(axis=1) <= 1).all()


def test_obj_keeps_its_materials_and_turns_its_normals(saved, tmp_path):
    cloud = io.read(saved("a.obj", TEXTURED))
    assert cloud.faces.tolist() == [[0, 1, 2], [0, 2, 3]]
    assert io.write(tmp_path / "b.obj", io.move(cloud, QUARTER_TURN)) == []
    lines = (tmp_path / "b.obj").read_text().splitlines()
    assert {"v 10.0 2.0 1.0", "vn 1.0 0.0 0.0", "vt 0.5 0.5", "usemtl brick"} <= set(lines)
    assert io.write(tmp_path / "b.ply", cloud) == ["texture coordinates", "materials", "the normals of face corners"]
    io.write(tmp_path / "c.obj", io.read(tmp_path / "b.ply"))
    assert "f 1 2 3 4\n" in (tmp_path / "c.obj").read_text()


def test_binary_stl_may_start_with_solid(saved):
    content = trimesh.creation.box().export(file_type="stl")
    assert np.abs(io.read(saved("a.stl", b"solid part" + content[10:])).points).tolist() == [[0.5] * 3] * 36


@pytest.mark.parametrize("suffix", [".ply", ".obj", ".stl"])
def test_trimesh_reads_ours_at_utm(tmp_path, suffix):
    box = trimesh.creation.box([1, 2, 3]).apply_translation([500000.001, 5400000.002, 10])
    io.write(tmp_path / f"a{suffix}", box)
    assert_allclose(trimesh.load(tmp_path / f"a{suffix}", process=False).triangles, box.triangles, rtol=0, atol=1e-9)


def test_refusals(saved, tmp_path):
    with pytest.raises(InputError, match="line 2 is cut short"):
        io.read(saved("a.obj", "v 0 0 0\nv 1 0"))
    with pytest.raises(InputError, match="a face uses a vertex"):
        io.read(saved("a.obj", "v 0 0 0\nf 1 2 3\n"))
    with pytest.raises(InputError, match="STL holds only triangles"):
        io.write(tmp_path / "a.stl", np.eye(3))
