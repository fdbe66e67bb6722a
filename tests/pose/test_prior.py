import numpy as np
import pytest
import staged
from numpy.testing import assert_array_equal

import foldreg
from foldreg.benchmarks.domains import domain_pairs
from foldreg.benchmarks.methods import method_named
from foldreg.benchmarks.runner import Trial, attempt
from foldreg.benchmarks.variations import VARIATIONS
from foldreg.geometry.transforms import apply_transform, invert, random_motion, rigid, translation
from foldreg.training.scenes.scanners import sample_surface
from foldreg.training.scenes.shapes import box, rotation


@pytest.mark.parametrize("within", [0.05, 0.15])
def test_a_guess_picks_the_step_of_a_staircase(within, rng):
    (source, target), motion = staged.stair_views(rng), random_motion(rng, 3)
    guess = translation(within * np.array([0.6, 0.2, 0.4])) @ invert(motion)
    result = foldreg.register(apply_transform(motion, source), target, init=guess, within=within)
    assert result.verdict == "aligned"
    assert staged.error(result.transform @ motion, source) < 0.002


def test_a_guess_with_no_bound_orders_the_rivals(rng):
    source, target = staged.stair_views(rng)
    result = foldreg.register(source, target, init=translation(np.array([0.05, 0, 0.05])))
    assert result.verdict == "ambiguous"
    assert staged.error(result.transform, source) < 0.002


def test_a_false_guess_with_no_bound_does_no_harm(stations, rng):
    result = foldreg.register(*stations, init=random_motion(rng, 5))
    assert (result.verdict, staged.error(result.transform, stations[0]) < 0.001) == ("aligned", True)


@pytest.mark.parametrize("guess", [translation(np.array([1.0, 0, 0])), np.diag([-1.0, -1, 1, 1])])
@pytest.mark.parametrize("within", [0.2, 0.5])
def test_a_bound_that_excludes_the_truth_fails(stations, guess, within):
    result = foldreg.register(*stations, init=guess, within=within)
    assert result.verdict == "failed"
    assert "of the guess" in result.reason


@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize(("motion", "yaw", "rise"), [("level", 2, 0.7), ("planar", 2, 0), ("translation", 0, 0.7)])
def test_a_kind_of_motion_holds_exactly(stations, motion, yaw, rise, refine):
    moved = rigid(rotation(yaw), np.array([3, -2, rise]))
    result = foldreg.register(apply_transform(moved, stations[0]), stations[1], motion=motion, refine=refine)
    assert staged.error(result.transform @ moved, stations[0]) < (0.001 if refine else 0.1)
    assert result.verdict == "aligned" or not refine
    assert_array_equal(result.transform[2, :3], [0, 0, 1])
    assert_array_equal(result.transform[:3, 2], [0, 0, 1])
    assert motion != "planar" or result.transform[2, 3] == 0
    assert motion != "translation" or (result.transform[:3, :3] == np.eye(3)).all()


def test_a_tilted_scan_is_not_aligned_as_level(stations):
    tilted = apply_transform(rigid(rotation(1, 0.5), np.zeros(3)), stations[0])
    assert foldreg.register(tilted, stations[1], motion="level").verdict == "failed"


@pytest.mark.parametrize("columns", [2, 3])
def test_a_2d_laser_scan_aligns_under_a_planar_motion(columns, rng):
    room, angles = staged.room(staged.furniture(rng)), np.linspace(0, 1.5 * np.pi, 1080)
    rays = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    source, target = (staged.cast(room, eye, rays, 0.01, rng) * [1, 1, 0] for eye in ((1, 0.3, 0.3), (0, -0.2, 0.3)))
    moved = rigid(rotation(2), np.array([3.0, -2, 0]))
    result = foldreg.register(apply_transform(moved, source)[:, :columns], target[:, :columns], motion="planar")
    assert result.verdict == "aligned"
    assert staged.error(result.transform @ moved, source) < 0.005


@pytest.mark.parametrize("factor", [0.013, 1.3, 71])
def test_an_unknown_scale_is_found(example, factor, rng):
    motion = random_motion(rng, 3) @ np.diag([*[1 / factor] * 3, 1])
    result = foldreg.register(apply_transform(motion, example.source), example.target, motion="similarity")
    assert result.verdict == "aligned"
    assert result.scale == pytest.approx(factor, rel=0.01)
    assert 0 < result.scale_uncertainty < 0.005 * factor
    assert staged.error(invert(example.truth) @ result.transform @ motion, example.source) < 0.03


@pytest.mark.parametrize("number", [3, 8], ids=["past a quick look", "a tenth of the area"])
def test_the_scale_of_a_real_forest_is_found(shared_data, number):
    trial = VARIATIONS["unknown-scale"](Trial.of(domain_pairs([shared_data / "domains/als_forest"])[number]))
    assert attempt(method_named("foldreg"), trial).right


def test_refine_finds_a_scale_error(stations):
    result = foldreg.refine(stations[0] / 1.03, stations[1], motion="similarity")
    assert (result.verdict, result.scale) == ("aligned", pytest.approx(1.03, abs=1e-4))


def test_a_bare_corner_does_not_fix_the_scale(rng):
    scans = [sample_surface(rng, box((2, 3, 4), (1, 1.5, 0)), 30_000).points for _ in range(2)]
    source, target = (scan[scan.min(axis=1) < 1e-9] for scan in scans)
    assert foldreg.register(source * 3, target, motion="similarity").verdict != "aligned"


def test_a_guess_may_hold_the_unit_factor_or_follow_it(stations):
    for guess in (np.diag([0.001, 0.001, 0.001, 1]), np.eye(4)):
        result = foldreg.refine(stations[0] * 1000, stations[1], guess, source_scale=0.001)
        assert (result.verdict, result.scale) == ("aligned", 0.001)
        assert result.moved.distance < 0.001


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"init": np.eye(3)}, "init: must be a 4x4"),
        ({"init": "identity"}, "init: must be a 4x4"),
        ({"init": np.full((4, 4), np.nan)}, "init: must be a 4x4"),
        ({"init": translation(np.ones(3)).T}, "transpose"),
        ({"init": np.diag([1, -1, 1, 1])}, "mirror"),
        ({"init": np.diag([1, 2, 1, 1])}, "stretches"),
        ({"init": np.diag([2, 2, 2, 1])}, "scales by 2"),
        ({"within": 1}, "give init"),
        ({"init": np.eye(4), "within": -1}, "within"),
        ({"motion": "affine"}, "motion: must be one of"),
    ],
)
def test_what_cannot_be_meant_gets_one_clear_line(example, options, cause):
    with pytest.raises(foldreg.InputError, match=cause):
        foldreg.register(example.source, example.target, **options)
