import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose

from foldreg import io
from foldreg.errors import InputError
from foldreg.geometry.transforms import apply_transform, random_motion

SQUARE = [[0, 0, 0], [1.5, 0, 0], [1.5, 1, 0], [0, 1, 0]]


def off(start, rest="", face="4 0 1 2 3"):
    return start + "".join(f"{x} {y} {z} {rest}\n" for x, y, z in SQUARE) + face + "\n"


@pytest.mark.parametrize(
    ("content", "attributes"),
    [
        (off("OFF\n4 1 0\n"), {}),
        (off("OFF4 1 0\n").replace("\n", "\r\n"), {}),
        (off("\ufeff# a square\nOFF\n\n4 1 4 # counts\n", face="4 0 1 2 3 255 0 0"), {}),
        (off("COFF\n4 1 0\n", "10 20 30 255"), {"red": 10, "green": 20, "blue": 30, "alpha": 255}),
        (off("CNOFF\n4 1 0\n", "0 0 1 0.5 0 1"), {"nx": 0, "ny": 0, "nz": 1, "red": 0.5, "green": 0, "blue": 1}),
    ],
)
def test_off(saved, content, attributes):
    cloud = io.read(saved("a.off", content))
    assert (cloud.points.tolist(), cloud.faces.tolist()) == (SQUARE, [[0, 1, 2], [0, 2, 3]])
    assert {name: column[0] for name, column in cloud.attributes.items()} == attributes


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (off("OFF\n4 2 0\n"), "claims 2 faces"),
        (off("OFF\n9 0 0\n", face=""), "claims 9 points"),
        (off("OFF\n4 1 0\n", face="4 0 1"), "cut short"),
        (off("OFF\n4 1 0\n", face="3 0 1 7"), "not among its 4"),
        (off("4OFF\n4 1 0\n"), "3D points"),
    ],
)
def test_off_refusals(saved, content, cause):
    with pytest.raises(InputError, match=rf"a\.off: .*{cause}"):
        io.read(saved("a.off", content))


def test_glb_parts_are_placed_by_their_nodes(saved):
    box, rng = trimesh.creation.box(), np.random.default_rng(0)
    box.visual.vertex_colors = [10, 20, 30, 255]
    outer, inner = random_motion(rng, 10), random_motion(rng, 10) @ np.diag([2, 2, 2, 1])
    scene = trimesh.Scene()
    scene.add_geometry(box, "outer", "box", transform=outer)
    scene.graph.update("inner", "outer", matrix=inner, geometry="box")
    cloud = io.read(saved("a.glb", scene.export(file_type="glb", include_normals=True)))

    parts = sorted(np.split(np.arange(16), 2), key=lambda rows: np.ptp(cloud.points[rows], axis=0).max())
    for rows, pose in zip(parts, [outer, outer @ inner], strict=True):
        assert_allclose(cloud.points[rows], apply_transform(pose, box.vertices), atol=1e-6)
        outward = cloud.points[rows] - pose[:3, 3]
        assert_allclose(cloud.normals[rows], outward / np.linalg.norm(outward, axis=1, keepdims=True), atol=1e-5)
    assert trimesh.Trimesh(cloud.points, cloud.faces).volume == pytest.approx(1 + 8)
    assert cloud.colours.tolist() == [[10, 20, 30]] * 16


def test_glb_points_and_refusals(saved):
    content = trimesh.PointCloud(SQUARE, [[10, 20, 30, 255]] * 4).export(file_type="glb")
    cloud = io.read(saved("a.glb", content))
    assert (cloud.points.tolist(), cloud.faces, cloud.colours[0].tolist()) == (SQUARE, None, [10, 20, 30])
    with pytest.raises(InputError, match="cut short"):
        io.read(saved("a.glb", content[:-8]))

    def compress(tree):
        tree["extensionsRequired"] = ["KHR_draco_mesh_compression"]

    with pytest.raises(InputError, match="draco"):
        io.read(saved("a.glb", trimesh.creation.box().export(file_type="glb", tree_postprocessor=compress)))
