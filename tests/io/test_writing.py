from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from foldreg import io
from foldreg.cloud import COLOUR, NORMAL, Cloud
from foldreg.errors import InputError
from foldreg.geometry.transforms import random_motion
from foldreg.io.atomic import atomic_write

LOST = {
    ".ply": [],
    ".npz": [],
    **{suffix: ["faces"] for suffix in (".pcd", ".las", ".laz", ".e57", ".xyz", ".txt", ".asc", ".csv", ".tsv")},
    ".pts": ["normals", "classification", "faces"],
    ".obj": ["intensity", "classification"],
    ".stl": ["normals", "colours", "intensity", "classification"],
}


@pytest.mark.parametrize("suffix", LOST)
def test_a_cloud_moved_to_utm_keeps_everything_or_says_what_is_lost(tmp_path, scan, suffix):
    motion = random_motion(np.random.default_rng(1), 5e6)
    path = tmp_path / f"façade 1{suffix.upper()}"
    assert io.write(path, io.move(scan, motion)) == LOST[suffix]
    cloud = io.read(path)
    assert_allclose(cloud.points, scan.points @ motion[:3, :3].T + motion[:3, 3], rtol=0, atol=1e-5)
    if "normals" not in LOST[suffix]:
        assert_allclose(cloud.normals, scan.normals @ motion[:3, :3].T, atol=1e-6)
    if "colours" not in LOST[suffix]:
        full = {".las": 65535, ".laz": 65535, ".obj": 1}.get(suffix, 255)
        assert_allclose(cloud.colours / full, scan.colours / 255, atol=1e-6)
    if "faces" not in LOST[suffix]:
        assert_array_equal(cloud.faces, scan.faces)
    for name in {"intensity", "classification"} - set(LOST[suffix]):
        assert_array_equal(cloud.attributes[name], scan.attributes[name])


def test_npy_holds_attributes_as_unnamed_columns(tmp_path, scan):
    names, faces = io.write(tmp_path / "a.npy", scan)
    assert (names, faces) == (
        "the names of the columns (x y z nx ny nz red green blue intensity classification)",
        "faces",
    )
    assert_array_equal(np.load(tmp_path / "a.npy"), np.column_stack([scan.points, *scan.attributes.values()]))


def test_kitti_refuses_coordinates_that_it_would_round(tmp_path, scan):
    with pytest.raises(InputError, match=r"a\.bin: .*millimetre"):
        io.write(tmp_path / "a.bin", scan.points + 5e6)
    assert list(tmp_path.iterdir()) == []
    assert io.write(tmp_path / "a.bin", scan) == ["normals", "colours", "classification", "faces"]


def test_scaling_leaves_normals_their_length_and_the_input_alone(scan):
    before = scan.points.copy()
    moved = io.move(scan, np.diag([1000, 1000, 1000, 1]))
    assert_allclose(moved.points, before * 1000)
    assert_allclose(moved.normals, scan.normals, atol=1e-6)
    assert_array_equal(scan.points, before)


def test_a_file_is_replaced_only_on_request(saved, scan):
    path = saved("a.ply", "precious")
    with pytest.raises(InputError, match="already exists"):
        io.write(path, scan)
    assert path.read_text() == "precious"
    io.write(path, scan, overwrite=True)
    assert len(io.read(path)) == len(scan)


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(saved, tmp_path):
    path = saved("a.ply", "precious")
    with pytest.raises(KeyboardInterrupt), atomic_write(path, overwrite=True) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


@pytest.mark.parametrize(("name", "cause"), [("a.doc", "does not write .doc"), ("nowhere/a.ply", "does not exist")])
def test_bad_paths(tmp_path, scan, name, cause):
    with pytest.raises(InputError, match=cause):
        io.write(tmp_path / name, scan)


def test_attributes_must_match_the_points(tmp_path, scan):
    with pytest.raises(InputError, match="a row for each of the 10 points"):
        io.write(tmp_path / "a.ply", replace(scan, points=scan.points[:10]))


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".pts"])
@pytest.mark.parametrize(("full", "brightest"), [(1, 1.0001), (1, 1.8), (255, 255.3)])
def test_a_colour_that_overshoots_does_not_darken_the_rest(tmp_path, suffix, full, brightest):
    red = np.array([0, 0.2 * full, full, brightest])
    lost = io.write(tmp_path / f"a{suffix}", Cloud(np.eye(4, 3), dict.fromkeys(COLOUR, red)))
    assert io.read(tmp_path / f"a{suffix}").attributes["red"].tolist() == [0, 51, 255, 255]
    assert lost == ["colours beyond full brightness"] * (brightest == 1.8)


@pytest.mark.parametrize("suffix", [".ply", ".e57", ".npy", ".las", ".pcd"])
def test_the_longest_integers_are_kept_or_said_to_be_rounded(tmp_path, suffix):
    ids = np.array([1, 2, 3, 2**64 - 1], np.uint64)
    lost = io.write(tmp_path / f"a{suffix}", Cloud(np.eye(4, 3), {"id": ids}))
    found = list(io.read(tmp_path / f"a{suffix}").attributes.values())[-1]
    assert_allclose(found.astype(float), ids.astype(float), rtol=1e-15)
    assert ("the last digits of id" in lost) == (found.dtype != np.uint64)


def test_normals_stay_square_to_the_surface_when_heights_change_unit():
    slope = Cloud(np.array([[0.0, 0, 0], [4, 0, -3]]), dict(zip(NORMAL, np.tile([[0.6], [0], [0.8]], 2), strict=True)))
    moved = io.move(slope, np.diag([2, 2, 0.3048, 1]))
    assert_allclose([moved.normals[0] @ moved.points[1], np.linalg.norm(moved.normals[0])], [0, 1], atol=1e-12)
