import numpy as np
import open3d as o3d
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from foldreg import io


@pytest.fixture
def theirs(scan):
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(scan.points))
    cloud.normals = o3d.utility.Vector3dVector(scan.normals.astype(float))
    cloud.colors = o3d.utility.Vector3dVector(scan.colours / 255)
    return cloud


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        *[(suffix, {"write_ascii": text}) for suffix in (".ply", ".pcd") for text in (False, True)],
        (".pcd", {"compressed": True}),
        *[(suffix, {}) for suffix in (".xyz", ".xyzn", ".xyzrgb", ".pts")],
    ],
)
def test_we_read_theirs(tmp_path, scan, theirs, suffix, options):
    assert o3d.io.write_point_cloud(tmp_path / f"a{suffix}", theirs, **options)
    cloud = io.read(tmp_path / f"a{suffix}")
    assert_allclose(cloud.points, scan.points, atol=1e-4)
    if suffix in (".ply", ".pcd", ".xyzn"):
        assert_allclose(cloud.normals, scan.normals, atol=1e-5)
    if suffix in (".ply", ".pcd", ".pts"):
        assert_array_equal(cloud.colours, scan.colours)


@pytest.mark.parametrize("offset", [0, 5e6])
@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".xyz", ".pts"])
def test_they_read_ours(tmp_path, scan, theirs, suffix, offset):
    io.write(tmp_path / f"a{suffix}", theirs.translate([offset] * 3))
    cloud = o3d.io.read_point_cloud(tmp_path / f"a{suffix}")
    assert_allclose(cloud.points, scan.points + offset, rtol=0, atol=1e-5)
    if suffix != ".xyz":
        assert_allclose(cloud.colors, scan.colours / 255)
    if suffix in (".ply", ".pcd"):
        assert_allclose(cloud.normals, scan.normals, atol=1e-6)


@pytest.mark.parametrize("suffix", [".ply", ".obj", ".stl"])
def test_meshes_both_ways(tmp_path, suffix):
    box = o3d.geometry.TriangleMesh.create_box(1, 2, 3).compute_vertex_normals()
    corners = np.asarray(box.vertices)[box.triangles]
    assert o3d.io.write_triangle_mesh(tmp_path / f"a{suffix}", box)
    cloud = io.read(tmp_path / f"a{suffix}")
    assert_array_equal(cloud.points[cloud.faces], corners)
    io.write(tmp_path / f"b{suffix}", box)
    mesh = o3d.io.read_triangle_mesh(tmp_path / f"b{suffix}")
    assert_array_equal(np.asarray(mesh.vertices)[mesh.triangles], corners)


def test_tensor_geometry(scan, theirs):
    cloud = io.as_cloud(o3d.t.geometry.PointCloud.from_legacy(theirs, o3d.core.float64))
    assert_array_equal(cloud.points, scan.points)
    assert_array_equal(cloud.normals, scan.normals)
    assert io.as_cloud(o3d.t.geometry.TriangleMesh.create_box()).faces.shape == (12, 3)
