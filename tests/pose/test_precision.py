import numpy as np
import pytest
import staged
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import foldreg
from foldreg.geometry.sensor import build_free_space, consecutive_triplets, locate_sensor
from foldreg.geometry.transforms import apply_transform, random_motion, rigid, translation
from foldreg.scan import prepare


def test_a_part_is_placed_to_a_fraction_of_its_noise_in_spite_of_a_defect(rng):
    scan = staged.all_round(staged.bracket(boss=31), rng, noise=0.02)
    result, error = staged.register_moved(scan, staged.as_cloud(staged.bracket()), rng)
    assert result.verdict == "aligned"
    assert error < 0.003
    assert 0.01 < result.rmse < 0.02  # the noise is along the rays, so less of it is along the normals
    assert result.overlaps[0] > 0.9 > 0.7 > result.overlaps[1]


def test_the_mesh_may_be_the_source(rng):
    scan, motion = staged.all_round(staged.bracket(), rng), random_motion(rng, 50)
    result = foldreg.register(staged.as_cloud(staged.bracket()), apply_transform(motion, scan))
    assert staged.error(np.linalg.solve(motion, result.transform), scan) < 0.003
    assert result.overlaps[1] > 0.9 > result.overlaps[0]
    assert 1e-4 < result.uncertainty < 0.003


@pytest.mark.parametrize("wall", [0.8, 1.5, 2.8])
def test_sheet_metal_lands_on_the_face_that_was_seen(wall, rng):
    scan, model = staged.all_round(staged.tray(wall), rng), staged.as_cloud(staged.tray(wall))
    result, error = staged.register_moved(scan, model, rng)
    assert (result.verdict, error < 0.01) == ("aligned", True)
    on_the_far_face = foldreg.refine(scan, model, translation(np.array([0, 0, -wall])))
    assert staged.error(on_the_far_face.transform, scan) < 0.01


def test_the_two_faces_of_a_wall_are_not_pulled_together(rng):
    scene = staged.two_rooms(rng)
    source, target = (staged.tripod(scene, (x, -0.4, 1.5), rng, step=0.8) for x in (2.4, 3.7))
    result = foldreg.refine(source, target, translation(np.array([0.03, 0.02, 0.01])))
    assert result.verdict == "aligned"
    assert staged.error(result.transform, source) < 0.001


def test_moved_furniture_neither_refuses_nor_pulls_the_pose(rng):
    pieces = staged.furniture(rng)
    target = staged.tripod(staged.room(pieces), (-1, 0.2, 1.5), rng)
    source = staged.tripod(staged.room([pieces[0].moved(0.04), box_aside(pieces[1]), *pieces[2:]]), (1, 0, 1.5), rng)
    result, error = staged.register_moved(source, target, rng)
    assert result.verdict == "aligned"
    assert error < 0.0005


def box_aside(piece):
    return piece.moved(y=-0.4 * piece.vertices[:, 1].mean())


def test_refine_starts_from_where_the_scans_lie(stations):
    nudge = rigid(Rotation.from_rotvec([0.02, -0.03, 0.05]).as_matrix(), np.array([0.15, -0.1, 0.05]))
    result = foldreg.refine(apply_transform(nudge, stations[0]), stations[1])
    assert result.verdict == "aligned"
    assert staged.error(result.transform @ nudge, stations[0]) < 0.0005


def test_refine_refuses_a_start_that_leads_to_a_wrong_pose(stations):
    half_turn = np.diag([-1.0, -1, 1, 1])
    assert foldreg.refine(*stations, half_turn).verdict != "aligned"
    assert foldreg.refine(*stations, translation(np.array([50.0, 0, 0]))).verdict != "aligned"


def test_information_matches_the_errors_that_occur(rng):
    room, squares, ratios = staged.room(staged.furniture(rng)), [], []
    for _ in range(8):
        source, target = (staged.tripod(room, (x, 0.2, 1.5), rng, step=2) for x in (1, -1))
        result = foldreg.refine(source, target)
        error = np.append(Rotation.from_matrix(result.transform[:3, :3]).as_rotvec(), result.transform[:3, 3])
        squares.append(error @ result.information @ error)
        ratios.append(staged.error(result.transform, source) / result.uncertainty)
    assert 2 < np.mean(squares) < 14  # six, were it exact
    assert 0.5 < np.mean(ratios) < 1.6


@pytest.mark.parametrize("library", ["open3d", "gtsam", "g2o"])
def test_each_library_gets_the_same_cost_for_the_same_error(stations, library, rng):
    result = foldreg.register(apply_transform(random_motion(rng, 10), stations[0]), stations[1])
    step = rng.normal(0, 1e-5, 6)
    disturbed = rigid(Rotation.from_rotvec(step[:3]).as_matrix(), step[3:]) @ result.transform
    in_source = np.linalg.solve(result.transform, disturbed)
    rotation = Rotation.from_matrix(in_source[:3, :3])
    parts = (in_source[:3, 3], rotation.as_quat()[:3]) if library == "g2o" else (rotation.as_rotvec(), in_source[:3, 3])
    error = np.concatenate(parts)
    assert error @ result.information_for(library) @ error == pytest.approx(step @ result.information @ step, rel=1e-3)


def test_information_and_movement_are_the_same_at_survey_coordinates(stations):
    offset = np.array([512_000.0, 5_403_000, 310])
    near, far = foldreg.refine(*stations), foldreg.refine(*(scan + offset for scan in stations))
    expected = near.information_for("gtsam")
    assert_allclose(far.information_for("gtsam", offset), expected, atol=0.1 * expected.max())
    assert far.uncertainty == pytest.approx(near.uncertainty, rel=0.1)
    assert far.moved.distance < 0.001 < 1 < np.abs(far.transform[:3, 3]).max()


def test_the_sensor_is_found_from_its_rays_in_any_order(stations, rng):
    scan, eye = stations[0], [1, 0.3, 1.5]
    assert_allclose(locate_sensor(consecutive_triplets(scan)), eye, atol=0.05)
    shuffled = prepare(rng.permutation(scan), "scan")
    assert_allclose(shuffled.surface.sensor + shuffled.centre, eye, atol=0.1)
    clearance = build_free_space(scan, np.array(eye)).clearance(np.array([[2, 0.3, 1.5], [4, 0.3, 1.5]]))
    assert_allclose(clearance, [1, -1], atol=0.02)


def test_merged_and_gridded_scans_have_no_sensor(stations):
    gridded = np.unique(np.round(stations[0] / 0.05), axis=0) * 0.05
    assert prepare(np.vstack(stations), "scan").surface.sensor is None
    assert prepare(gridded, "scan").surface.sensor is None
