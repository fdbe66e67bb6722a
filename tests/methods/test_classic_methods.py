import pickle

import numpy as np
import pytest

import foldreg
from foldreg.geometry.resolution import grid_triangles, mesh_resolution
from foldreg.geometry.transforms import apply_transform, invert, pose_distances, random_motion
from foldreg.io.grids import range_grid
from foldreg.methods import METHODS, bsl12, reloc, working_resolution
from foldreg.methods.four_pcs import choose_base
from foldreg.methods.spin_matching import similarities
from foldreg.methods.view import make_view

SIDE = 110


def hill(first_column):
    """A range image (SIDE, SIDE, 3) of a bumpy dome, seen from above, with pixels 1 apart."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[SIDE:0:-1, first_column : first_column + SIDE].astype(float)
    z = -((x - 65) ** 2 + (y - 55) ** 2) / 300
    for u, v, height, width in rng.uniform([0, 0, -6, 4], [135, SIDE, 6, 8], (70, 4)):
        z += height * np.exp(-((x - u) ** 2 + (y - v) ** 2) / (2 * width**2))
    return np.stack([x, y, z], axis=-1)


def as_kind(image, kind, folder):
    points = image.reshape(-1, 3)
    if kind == "mesh":
        return foldreg.Cloud(points, faces=grid_triangles(points, np.arange(len(points)).reshape(image.shape[:2])))
    if kind == "grid":
        sizes = f"WIDTH {image.shape[1]}\nHEIGHT {image.shape[0]}\nPOINTS {len(points)}"
        header = f"FIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nCOUNT 1 1 1\n{sizes}\nDATA binary\n"
        (folder / "image.pcd").write_bytes(header.encode() + points.tobytes())
        return foldreg.read(folder / "image.pcd")
    return foldreg.Cloud(points)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize(("kinds", "unit"), [(("grid", "points"), 1e-3), (("mesh", "grid"), 40.0)])
def test_each_method_aligns_views_in_any_pose_and_unit(name, kinds, unit, tmp_path):
    motion = random_motion(np.random.default_rng(1), reach=5e6)
    moved = apply_transform(motion, hill(25.4).reshape(-1, 3) * unit)
    images = moved.reshape(SIDE, SIDE, 3).copy(), hill(0) * unit
    images[0][40:43, 50:53] = np.nan
    method = METHODS[name]
    source, target = (
        method.prepare(as_kind(image, kind, tmp_path), 1.2 * unit) for image, kind in zip(images, kinds, strict=True)
    )
    pose = method.align(source, target)
    errors = apply_transform(pose, moved) - apply_transform(invert(motion), moved)
    assert np.sqrt(np.square(errors).sum(axis=1).mean()) < 5 * unit
    assert np.array_equal(pose, method.align(pickle.loads(pickle.dumps(source)), target))


@pytest.mark.parametrize("name", METHODS)
def test_each_method_registers_the_bunny(name, shared_data):
    source, target = (foldreg.read(shared_data / f"objects/bunny/bun{angle}.ply") for angle in ("045", "000"))
    words = (shared_data / "objects/bunny/groundTruth.txt").read_text().split()
    truth = np.array(words[words.index("bun045.ply") + 1 :][:16], float).reshape(4, 4)
    resolution, basis = mesh_resolution(target.points, None, range_grid(target))
    pose = METHODS[name].align(*(METHODS[name].prepare(view, resolution) for view in (source, target)))
    assert basis == "range grid"
    assert pose_distances(pose[None], truth[None], source.points)[0, 0] < 5 * resolution


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("resolution", [1e-3, 1e3])
def test_a_useless_resolution_gives_no_pose_or_a_rigid_one(name, resolution):
    view = METHODS[name].prepare(np.random.default_rng(0).random((60, 3)), resolution)
    pose = METHODS[name].align(view, view)
    assert pose is None or np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3))


def test_views_must_share_a_resolution():
    method, points = METHODS["4pcs"], hill(0).reshape(-1, 3)
    with pytest.raises(foldreg.InputError, match="different resolutions"):
        method.align(method.prepare(points, 2.0), method.prepare(points, 3.0))


def test_only_dense_views_are_coarsened():
    assert working_resolution(2.0, 40_000) == 2.0
    assert working_resolution(2.0, 800_000) == 8.0


@pytest.mark.parametrize("kind", ["points", "grid", "mesh"])
def test_normals_point_outwards(kind, tmp_path):
    assert (make_view(as_kind(hill(0), kind, tmp_path), 1.2).normals[:, 2] > 0).all()


def test_a_mesh_keeps_its_winding_even_where_it_is_hollow():
    mesh = as_kind(hill(0), "mesh", None)
    assert (make_view(foldreg.Cloud(mesh.points, faces=mesh.faces[:, ::-1]), 1.2).normals[:, 2] < 0).all()


def test_a_closed_surface_faces_outwards():
    points = np.random.default_rng(0).normal(size=(4000, 3))
    view = make_view(foldreg.Cloud(points / np.linalg.norm(points, axis=1)[:, None] * [20, 14, 10]), 1.0)
    assert ((view.points * view.normals).sum(axis=1) > 0).all()


def test_heights_match_within_a_hundredth_of_their_range():
    rows, columns = reloc.match_heights(np.array([0.0, 50, 100]), np.array([0.5, 49.2, 50.9, 51.5, 100]))
    assert list(zip(rows, columns, strict=True)) == [(0, 0), (1, 1), (1, 2), (2, 4)]


def test_ransac_ignores_outliers_and_declines_without_three_inliers():
    rng = np.random.default_rng(0)
    source, motion = rng.uniform(-100, 100, (60, 3)), random_motion(rng, 50)
    target = apply_transform(motion, source)
    target[25:] = rng.uniform(-500, 500, (35, 3))
    assert np.allclose(reloc.ransac(source, target, rng), motion, atol=1e-3)
    assert reloc.ransac(source[:5], 10 * source[:5], rng) is None


def test_spin_images_are_compared_only_where_both_are_filled():
    first, second = np.random.default_rng(0).uniform(0.1, 1, (2, 1, 40)).astype(np.float32)
    first[0, :10] = second[0, 30:] = 0
    second[0, 10:30] += first[0, 10:30]
    correlation = np.corrcoef(first[0, 10:30], second[0, 10:30])[0, 1]
    assert similarities(first, second)[0, 0] == pytest.approx(np.arctanh(correlation) ** 2 - 15 / 17, abs=1e-3)


def test_the_segments_of_a_base_cross_at_its_ratios():
    rng = np.random.default_rng(0)
    points = np.column_stack([rng.uniform(0, 100, (400, 2)), np.zeros(400)])
    lengths = np.linalg.norm(points[:, None] - points, axis=2)
    bases = list(filter(None, (choose_base(points, lengths, 50, 5, rng) for _ in range(20))))
    assert len(bases) > 10
    for rows, ratios in bases:
        crossings = points[rows[::2]] + ratios[:, None] * (points[rows[1::2]] - points[rows[::2]])
        assert np.allclose(*crossings) and (abs(ratios - 0.5) < 0.5).all()


def test_signatures_match_at_any_turn():
    signatures = np.random.default_rng(0).random((5, 2, 3, 32), np.float32)
    scale = bsl12.Scale(np.zeros((5, 3)), signatures, np.ones((5, 3, 32), np.float32), np.ones(5, bool))
    distances = bsl12.signature_distances(scale, scale._replace(signatures=np.roll(signatures, 7, axis=-1)))
    assert distances.diagonal().max() < 0.01 < 0.1 < distances[~np.eye(5, dtype=bool)].min()
