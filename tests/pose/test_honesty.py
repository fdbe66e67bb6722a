import numpy as np
import pytest
import staged

from foldreg.geometry.transforms import apply_transform, rotation_degrees
from foldreg.pose.finishing import Finisher
from foldreg.pose.objections import back_to_back_objection
from foldreg.pose.pair import Pairing
from foldreg.pose.prior import Prior
from foldreg.training.scenes.shapes import box, join


@pytest.fixture(params=[0, 1])
def rng(request):
    return np.random.default_rng(request.param)


def two_stations(rng, first=None, second=None):
    first = first or staged.room(staged.furniture(rng))
    return staged.tripod(first, (0.8, 0.3, 1.5), rng), staged.tripod(second or first, (-0.9, -0.2, 1.4), rng)


def test_stairs_are_ambiguous_and_their_rivals_are_whole_steps_apart(rng):
    source, target = staged.stair_views(rng)
    result, _ = staged.register_moved(source, target, rng)
    assert result.verdict == "ambiguous"
    steps = np.array([(rival @ np.linalg.inv(result.transform))[0, 3] / 0.3 for rival in result.rivals])
    assert len(steps) >= 2
    assert np.abs(steps - steps.round()).max() < 0.02


def test_a_rack_whose_views_match_a_bay_apart_is_ambiguous():
    rng, bay = np.random.default_rng(0), 1.1
    boards = [box((30, 0.5, 0.03), (0, 0.25, height)) for height in (0.2, 0.8, 1.4, 2.0)]
    uprights = [box((0.08, 0.5, 2.3), (x, 0.25, 0)) for x in bay * np.arange(-8, 9)]
    rack = join([box((30, 10, 0.1), (0, 0, -0.1)), box((30, 0.1, 3), (0, 0.55, 0)), *boards, *uprights])
    views = [staged.camera(rack, (x, -2.4, 1.5), (x, 0, 1.1), rng, 0.003, 0.65, far=5) for x in (0.2, 0.23 + bay)]
    result, _ = staged.register_moved(*views, rng)
    assert result.verdict == "ambiguous"
    shifts = np.array([(rival @ np.linalg.inv(result.transform))[0, 3] / bay for rival in result.rivals])
    assert np.abs(np.abs(shifts) - 1).min() < 0.05


def test_a_small_pin_decides_between_the_turns_of_a_cover(rng):
    part = staged.cover(keyed=True)
    result, error = staged.register_moved(staged.all_round(part, rng), staged.as_cloud(part), rng)
    assert (result.verdict, error < 0.005) == ("aligned", True)


def test_without_the_pin_the_cover_is_ambiguous(rng):
    part = staged.cover(keyed=False)
    result, _ = staged.register_moved(staged.all_round(part, rng), staged.as_cloud(part), rng)
    assert result.verdict == "ambiguous"
    (rival,) = result.rivals
    assert rotation_degrees(np.linalg.solve(result.transform, rival)) == pytest.approx(180, abs=0.01)


def test_a_like_room_with_other_furniture_is_not_aligned(rng):
    scans = two_stations(rng, *(staged.room(staged.furniture(rng)) for _ in range(2)))
    assert staged.register_moved(*scans, rng)[0].verdict != "aligned"


def test_a_mirror_image_is_refused_and_named(rng):
    source, target = two_stations(rng)
    result, _ = staged.register_moved(apply_transform(np.diag([1.0, -1, 1, 1]), source), target, rng)
    assert result.verdict == "failed"
    assert "mirror image" in result.reason


@pytest.mark.parametrize("factor", [0.99, 1.04])
def test_a_scale_error_is_refused_and_named(rng, factor):
    source, target = two_stations(rng)
    result, _ = staged.register_moved(source / factor, target, rng)
    assert result.verdict == "failed"
    assert f"multiplied by {factor}." in result.reason


def test_a_unit_factor_is_not_advised_unless_it_aligns_the_scans(rng):
    part = staged.all_round(staged.bracket(), rng)
    result, _ = staged.register_moved(part / 100, two_stations(rng)[0], rng)
    assert result.verdict == "failed"
    assert "--source-scale" not in result.reason


def test_raw_scans_that_share_only_the_two_sides_of_the_ground_are_refused(rng):
    yard = join([box((40, 40, 1), (0, 0, -1)), *staged.furniture(rng)])
    source, target = (staged.tripod(yard, eye, rng) for eye in ((0.8, 0.3, 1.5), (-0.9, -0.2, 1.4)))

    def objection(points):
        pair = Pairing.prepare(points, target, 1.0, map, Prior(init=np.eye(4)))
        finisher = Finisher(pair, 0.2, map)
        return back_to_back_objection(finisher, finisher.fit(pair.start), coarse_overlap=0.8)

    assert "back to back" in objection(source * (1, 1, -1))
    assert not objection(source)
