import numpy as np
import pytest
from numpy.testing import assert_allclose

import foldreg
from foldreg.geometry.transforms import apply_transform, random_motion, rotation_degrees
from foldreg.training.scenes import generate_scans
from foldreg.training.scenes.scanners import sample_surface
from foldreg.training.scenes.shapes import box


def plane(u, v):
    return np.column_stack([3 * u, 2 * v, 0 * u])


def pipe(u, v):
    return np.column_stack([0.5 * np.cos(2 * np.pi * u), 0.5 * np.sin(2 * np.pi * u), 4 * v])


def half_pipe(u, v):
    return pipe(u / 2, v)


def ball(u, v):
    return np.column_stack([2 * np.sqrt(v - v * v)[:, None] * 2 * pipe(u, v)[:, :2], 2 * v - 1])


def dome(u, v):
    return ball(u, v / 2)


def corridor(u, v):
    around = pipe(u, v)[:, :2]
    return np.column_stack([around / np.abs(around).max(1, keepdims=True) * [1, 1.3], 12 * v])


def scanned_twice(shape, noise, seed, count=20_000):
    rng = np.random.default_rng(seed)
    scans = [shape(*rng.random((2, count))) + rng.normal(0, noise, (count, 3)) for _ in range(2)]
    return [apply_transform(random_motion(rng, 5), scan) for scan in scans]


@pytest.mark.parametrize("noise", [0, 0.004, 0.02])
@pytest.mark.parametrize("shape", [plane, pipe, half_pipe, ball, dome, corridor])
def test_a_shape_that_leaves_a_motion_free_is_ambiguous(shape, noise):
    result = foldreg.register(*scanned_twice(shape, noise, seed=0))
    assert result.verdict == "ambiguous"
    assert "free to" in result.reason
    assert result.confidence <= 0.5


@pytest.mark.parametrize("shape", [plane, pipe, ball])
def test_even_an_exact_copy_of_such_a_shape_is_not_aligned(shape):
    scan, _ = scanned_twice(shape, 0.02, seed=1, count=3000)
    assert foldreg.register(scan, scan).verdict != "aligned"


def test_a_symmetric_part_is_ambiguous_and_brings_its_rivals():
    rng = np.random.default_rng(0)
    result = foldreg.register(*(sample_surface(rng, box((1, 2, 3)), 20_000).points for _ in range(2)))
    assert result.verdict == "ambiguous"
    assert result.confidence < 0.6
    assert_allclose(
        [rotation_degrees(np.linalg.solve(result.transform, rival)) for rival in result.rivals], 180, atol=3
    )
    assert result.rivals


@pytest.mark.parametrize("kind", ["room", "object", "street"])
def test_scans_of_different_scenes_fail(kind):
    first, second = (generate_scans(kind, np.random.default_rng(seed))[0].points for seed in (1, 2))
    result = foldreg.register(first, second)
    assert result.verdict == "failed"
    assert np.isfinite(result.transform).all()


@pytest.mark.parametrize("count", [30, 100, 1000, 20_000])
def test_noise_is_not_aligned(count):
    assert foldreg.register(*np.random.default_rng(0).random((2, count, 3))).verdict != "aligned"


def test_information_is_weak_along_the_free_motions():
    rng = np.random.default_rng(0)
    source, target = (plane(*rng.random((2, 9000))) + rng.normal(0, 0.002, (9000, 3)) + [5, 0, 1] for _ in range(2))
    information = foldreg.register(source, target).information
    turn_x, turn_y, turn_z, shift_x, shift_y, shift_z = information.diagonal()
    assert_allclose(information, information.T)
    assert max(shift_x, shift_y) < 0.01 * shift_z
    assert turn_z < 0.01 * turn_y
    # The plane lies about 6.5 along x, so a turn about y through the origin lifts it that much.
    assert -information[1, 5] / shift_z == pytest.approx(6.5, abs=0.5)
    assert turn_x < turn_y
