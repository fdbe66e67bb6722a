import tempfile
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from parts import DENT, NOISE, PART, part_scan

import foldreg
from foldreg.benchmarks import distances as benchmark
from foldreg.cloud import CoordinateSystem
from foldreg.deviation import tiles
from foldreg.deviation.result import format_share
from foldreg.geometry.transforms import apply_transform, random_motion, translation, unit

REFERENCES = pytest.mark.parametrize("reference", [PART, part_scan(9)], ids=["mesh", "cloud"])


def sheet(seed, count=5000, height=0.0, noise=0.0, start=0):
    """A level square, ten a side."""
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.uniform(0, 10, (count, 2)) + np.array([start, 0]), rng.normal(height, noise, count)])


def sphere(seed, radius):
    return radius * unit(np.random.default_rng(seed).normal(size=(8000, 3)))


def test_distances_to_a_mesh_are_open3ds():
    pytest.importorskip("open3d")
    for mesh in (PART, benchmark.ring(8000)):
        scores = benchmark.against_open3d(mesh, 20_000, np.random.default_rng(0))
        assert scores.compared == 1
        assert scores.greatest_difference < 1e-3


def test_distances_to_a_cloud_are_py4dgeos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Importing it writes a log.
    pytest.importorskip("py4dgeo")
    scores = benchmark.against_py4dgeo(20_000, np.random.default_rng(0))
    assert scores.compared > 0.99
    assert scores.rms_difference < 0.3


@REFERENCES
@pytest.mark.parametrize("seed", range(3))
def test_a_dent_fails_and_the_perfect_part_passes(reference, seed):
    perfect = foldreg.compare(part_scan(seed), reference, 0.15)
    assert perfect.passed
    assert not perfect.outside.any()
    dented = foldreg.compare(scan := part_scan(seed, dent=0.2), reference, 0.15)
    assert dented.passed is False
    worst = dented.regions[0]
    assert worst.worst == pytest.approx(-0.2, abs=0.035)
    assert np.linalg.norm(worst.position - DENT) < 2
    assert np.linalg.norm(scan[dented.outside] - DENT, axis=1).max() < 4


@REFERENCES
def test_stray_points_are_set_aside(reference):
    scan = part_scan(0)
    scan[:100] += np.random.default_rng(1).normal(0, 5, (100, 3))
    result = foldreg.compare(scan, reference, 0.15)
    assert result.passed
    assert result.stray + result.unmatched + result.uncertain > 50


def test_one_of_a_few_probed_points_is_not_stray_noise():
    scan = part_scan(0, 40)
    scan[0] = np.add(DENT, [0, 0, 1])
    assert "too many to set aside" in foldreg.compare(scan, PART, 0.15).reason


@REFERENCES
def test_a_tolerance_finer_than_the_noise_does_not_pass(reference):
    assert foldreg.compare(part_scan(0), reference, NOISE / 3).passed is False


def test_each_region_is_listed_worst_first():
    scan = sheet(0, 20_000)
    for x, height in ((2, 0.2), (5, -0.4), (8, 0.3)):
        scan[np.hypot(scan[:, 0] - x, scan[:, 1] - 5) < 1, 2] = height
    result = foldreg.compare(scan, sheet(1, 20_000), 0.1)
    assert [region.worst for region in result.regions] == pytest.approx([-0.4, 0.3, 0.2], abs=1e-3)
    assert sum(region.points for region in result.regions) == result.outside.sum()
    assert result.share_outside == pytest.approx(3 * np.pi / 100, rel=0.15)


def test_the_level_of_detection_is_passed_by_noise_one_time_in_twenty():
    for scan, reference in ((part_scan(0), PART), (sheet(0, 20_000, noise=0.02), sheet(1, 20_000, noise=0.005))):
        result = foldreg.compare(scan, reference)
        assert 0.03 < np.mean(np.abs(result.distances) > result.levels_of_detection) < 0.08
        loose = foldreg.compare(scan, reference, registration_error=0.1)
        assert loose.level_of_detection == pytest.approx(result.level_of_detection + 0.196)


def test_noise_larger_than_the_spacing_and_scan_lines_far_apart_get_wider_cylinders():
    noisy = foldreg.compare(sheet(0, 40_000, 0.05, noise=0.1), sheet(1, 40_000, noise=0.1))
    assert noisy.mean == pytest.approx(0.05, abs=0.01)
    assert np.nanstd(noisy.distances) < 0.03
    lines = [sheet(seed, 20_000, height, noise=0.002) for seed, height in ((0, 0.05), (1, 0))]
    for cloud in lines:
        cloud[:, 1] = np.round(cloud[:, 1] * 2) / 2
    assert np.mean(np.abs(foldreg.compare(*lines).distances - 0.05) < 0.005) > 0.95


@pytest.mark.parametrize("as_mesh", [False, True])
def test_what_has_no_counterpart_and_what_was_not_seen_are_counted_apart(as_mesh):
    corners = np.array([[0, 0, 0], [10, 0, 0], [10, 10, 0], [0, 10, 0]])
    reference = foldreg.Cloud(corners, faces=np.array([[0, 1, 2], [0, 2, 3]])) if as_mesh else sheet(1)
    scan = np.vstack([sheet(0, height=0.01, start=4), np.zeros((5, 3)), [[np.nan, 0, 0], [np.inf, 1, 1], [5, 5, 1e20]]])
    result = foldreg.compare(scan, reference, 0.1)
    assert result.passed
    assert (result.invalid, result.compared + result.unmatched) == (7, 5001)
    assert np.isnan(result.distances[5000:]).all()
    assert np.isnan(result.distances[scan[:, 0] > 10.4]).all()
    assert result.unmatched / 5000 == pytest.approx(0.4, abs=0.03)
    assert result.unseen == pytest.approx(0.4, abs=0.03)
    assert (result.least, result.greatest) == pytest.approx((0.01, 0.01), abs=1e-3)


def test_the_far_side_of_a_thin_wall_was_not_seen():
    thin = replace(PART, points=PART.points * [1, 1, 0.01])
    top = part_scan(0)
    top = top[top[:, 2] > 11.9] * [1, 1, 0.01]
    assert foldreg.compare(top, thin).unseen == pytest.approx(0.66, abs=0.04)


def test_a_surface_that_only_the_scan_saw_is_not_a_change():
    scan = np.vstack([sheet(0), sheet(2, height=1)])
    result = foldreg.compare(scan, sheet(1), 0.1)
    assert np.isnan(result.distances[5000:]).mean() > 0.98
    assert result.passed


@REFERENCES
def test_a_scan_that_lies_elsewhere_does_not_pass(reference):
    result = foldreg.compare(part_scan(0) + 1000, reference, 0.15)
    assert (result.passed, result.compared, result.unseen, result.rms) == (False, 0, 1, None)
    assert "aligned" in result.reason


def test_positive_is_outside_or_in_front():
    def sign(scan, reference, **options):
        distances = foldreg.compare(scan, reference, **options).distances
        return np.sign(distances[np.isfinite(distances)]).mean()

    assert sign(sphere(0, 1.01), sphere(1, 1)) == 1
    assert sign(sphere(0, 1.01), sphere(1, 1), viewpoint=[0, 0, 0]) == -1
    inward = dict(zip(("nx", "ny", "nz"), -sphere(1, 1).T, strict=True))
    assert sign(sphere(0, 1.01), foldreg.Cloud(sphere(1, 1), inward)) == -1
    unoriented = {name: np.where(np.arange(8000) % 2, column, -column) for name, column in inward.items()}
    assert sign(sphere(0, 1.01), foldreg.Cloud(sphere(1, 1), unoriented)) == 1
    assert sign(sphere(0, 1.01), foldreg.Cloud(sphere(1, 1), scan_poses=translation([0.1, 0, 0])[None])) == -1
    for seed in range(3):  # an open shell, however it lies
        motion, caps = random_motion(np.random.default_rng(seed), 3), [sphere(0, 1.01), sphere(1, 1)]
        assert sign(*(apply_transform(motion, cap[cap[:, 2] > 0]) for cap in caps)) > 0.98
    survey = np.array([5e5, 5e6, 200])
    assert sign(sheet(0, height=0.1) + survey, sheet(1) + survey) == 1


@REFERENCES
def test_units_offsets_and_threads_change_nothing(reference):
    scan, cloud = part_scan(0, dent=0.2), foldreg.io.as_cloud(reference)
    expected = foldreg.compare(scan, cloud, 0.15, threads=1)
    assert np.array_equal(foldreg.compare(scan, cloud, 0.15, threads=3).distances, expected.distances, equal_nan=True)
    survey = translation([5e5, 5e6, 200]) @ np.diag([1e-3, 1e-3, 1e-3, 1])
    result = foldreg.compare(
        scan, replace(cloud, points=apply_transform(survey, cloud.points)), 0.15e-3, transform=survey
    )
    assert np.nanquantile(np.abs(1000 * result.distances - expected.distances), 0.9) < NOISE / 10
    assert_allclose(result.regions[0].position, apply_transform(survey, DENT[None])[0], atol=2e-3, rtol=0)


def test_a_room_faces_the_scanner_that_its_rays_point_at():
    def room(seed, size):
        around, up = np.meshgrid(np.linspace(0, 2 * np.pi, 200), np.linspace(-1.2, 1.2, 80))
        rays = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], -1).reshape(-1, 3)
        ranges = size / np.abs(rays / [4, 3, 1.5]).max(axis=1) + np.random.default_rng(seed).normal(0, 0.01, len(rays))
        return rays * ranges[:, None] + [5e5, 5e6, 200]

    result = foldreg.compare(room(0, 0.98), room(1, 1))
    assert result.front == "towards its scanner"
    assert np.nanquantile(result.distances, 0.01) > 0


def test_stated_units_and_withheld_points_are_honoured():
    pyproj = pytest.importorskip("pyproj")
    metres, feet = (CoordinateSystem(pyproj.CRS(code).to_wkt()) for code in ("EPSG:26912", "EPSG:2223"))
    withheld = np.arange(5000) < 100
    scan = foldreg.Cloud(sheet(0, height=0.2) / 0.3048, {"withheld": withheld}, crs=feet)
    result = foldreg.compare(scan, foldreg.Cloud(sheet(1), crs=metres))
    assert result.invalid == 100
    assert result.mean == pytest.approx(0.2, abs=1e-4)


@REFERENCES
def test_tiles_give_what_one_piece_does_and_leave_no_files(reference, monkeypatch, tmp_path):
    scan = part_scan(0, 60_000, dent=0.3)
    whole = foldreg.compare(scan, reference, 0.15)
    monkeypatch.setattr(tiles, "TILE_POINTS", 15_000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    sizes, loaded = [], tiles._loaded
    monkeypatch.setattr(tiles, "_loaded", lambda *given: sizes.append(len((found := loaded(*given))[0])) or found)
    tiled = foldreg.compare(scan, reference, 0.15)
    assert 0 < max(sizes) < 17_000
    assert tiled.compared + tiled.unmatched == len(scan)
    assert np.nanquantile(np.abs(tiled.distances - whole.distances), 0.9) < (1e-6 if reference is PART else NOISE / 2)
    assert tiled.regions[0].points == pytest.approx(whole.regions[0].points, rel=0.05)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tolerance": 0}, "tolerance: must be a positive number"),
        ({"tolerance": 1, "max_distance": 1}, "more than the tolerance"),
        ({"transform": np.eye(3)}, "4 by 4"),
        ({"transform": np.diag([1, 1, -1, 1])}, "mirror"),
        ({"radius": 1}, "the reference is a mesh"),
        ({"scan": np.full((5, 3), np.nan)}, "no valid points"),
        ({"scan": np.empty((0, 3))}, "scan: "),
        ({"reference": np.ones((100, 3))}, "too few points"),
        ({"reference": replace(PART, points=PART.points * [1, 0, 0])}, "none of its triangles has an area"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(foldreg.InputError, match=message):
        foldreg.compare(**{"scan": part_scan(0, 100), "reference": PART, **changes})


def test_small_shares_keep_their_digits():
    shares = [0, 1e-7, 0.0007, 0.0037, 0.14, 0.9993, 1]
    assert list(map(format_share, shares)) == ["0%", "0.000010%", "0.070%", "0.37%", "14%", "99.930%", "100%"]
