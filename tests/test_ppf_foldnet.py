import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

import foldreg
from foldreg.cli import app
from foldreg.descriptors import ppf_pyramid
from foldreg.descriptors.patch_pairs import PAIR_FEATURES, Patches, gather_patches, paper_features
from foldreg.descriptors.patches import patch_cloud
from foldreg.descriptors.ppf_foldnet import WEIGHTS, encode
from foldreg.geometry.neighbours import build_tree
from foldreg.geometry.transforms import apply_transform, random_motion
from foldreg.model import RANKER
from foldreg.scan import prepare


def features(points, keypoints, radius=0.3, **options):
    return foldreg.describe(points, descriptor="ppf-foldnet", keypoints=keypoints, radius=radius, **options).features


def assert_same(found, expected):
    """Rounding now and then takes a point across the edge of a patch or a cell."""
    changes = np.linalg.norm(found - expected, axis=1) / np.median(cdist(expected, expected))
    assert np.quantile(changes, 0.9) < 1e-3
    assert changes.max() < 0.3


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def one_patch(offsets, normals, keypoint_normal):
    return Patches(np.array([0, len(offsets)]), *map(np.float32, (offsets, normals, [keypoint_normal])))


@pytest.fixture(scope="module")
def keypoints(example):
    return example.target[::60]


@pytest.fixture(scope="module")
def expected(example, keypoints):
    return features(example.target, keypoints)


@pytest.fixture
def pairs():
    rng = np.random.default_rng(0)
    return rng.uniform(-0.5, 0.5, (50, 3)), unit(rng.normal(size=(50, 3))), unit(rng.normal(size=3))


@pytest.mark.parametrize(("reach", "scale"), [(1, 1), (5e6, 1), (1, 1000)])
def test_descriptors_ignore_motion_and_unit(example, keypoints, expected, reach, scale):
    motion = random_motion(np.random.default_rng(1), reach)
    moved = (scale * apply_transform(motion, points) for points in (example.target, keypoints))
    assert_same(features(*moved, radius=0.3 * scale), expected)


def test_descriptors_ignore_the_order_of_points_and_the_number_of_threads(example, keypoints, expected):
    shuffled = np.random.default_rng(0).permutation(example.target)
    assert_same(features(shuffled, keypoints[::-1])[::-1], expected)
    assert_array_equal(features(example.target, keypoints, threads=1), expected)


def test_the_encoder_ignores_order_and_repeats(pairs):
    rows = paper_features(one_patch(*pairs))[None]
    assert_allclose(encode(np.concatenate([rows[:, ::-1], rows[:, :7]], 1)), encode(rows), atol=1e-3)


def test_pair_features_follow_their_definition(pairs):
    offsets, normals, reference = pairs

    def angle(first, second):
        return np.arctan2(np.linalg.norm(np.cross(first, second), axis=1), (first * second).sum(1))

    wanted = [angle(reference, offsets), angle(normals, offsets), angle(reference, normals)]
    assert_allclose(paper_features(one_patch(*pairs)).T, [*wanted, np.linalg.norm(offsets, axis=1)], atol=2e-4)


def test_proposition_1_features_fix_a_pair_up_to_a_turn_about_the_normal_and_a_reflection(pairs):
    offsets, normals, reference = pairs
    to_offset, between, to_normal, distance = paper_features(one_patch(*pairs)).T
    # The pair from its four numbers alone, with the reference normal along z and the offset in the x-z plane.
    offset = distance[:, None] * np.column_stack([np.sin(to_offset), 0 * distance, np.cos(to_offset)])
    z = np.cos(to_normal)
    x = (np.cos(between) - np.cos(to_offset) * z) / np.sin(to_offset)
    y = np.sqrt(np.abs(1 - x**2 - z**2))
    for i in range(len(offsets)):
        turn = Rotation.align_vectors([[0, 0, 1], [1, 0, 0]], [reference, offsets[i]], [np.inf, 1])[0]
        turned = turn.apply(normals[i])
        assert_allclose(turn.apply(offsets[i]), offset[i], atol=1e-3)
        assert_allclose([turned[0], abs(turned[1]), turned[2]], [x[i], y[i], z[i]], atol=1e-2)
    mirrored = paper_features(one_patch(*(part * [1, -1, 1] for part in pairs)))
    assert_allclose(mirrored, paper_features(one_patch(*pairs)), atol=1e-5)


@pytest.mark.parametrize(("name", "invariant"), [("paper", True), ("ppfh", True), ("xyz", False)])
def test_which_inputs_ignore_a_turn(pairs, name, invariant):
    turn, kind = random_motion(np.random.default_rng(0))[:3, :3], PAIR_FEATURES[name]
    plain, turned = kind.compute(one_patch(*pairs)), kind.compute(one_patch(*(part @ turn for part in pairs)))
    assert np.allclose(plain, turned, atol=1e-3) == invariant
    assert (plain >= kind.low).all() and (plain <= kind.high).all()


def test_occupancy_tells_a_line_along_a_surface_from_one_through_the_air():
    offsets = np.vstack([np.linspace(0.01, 0.9, 40)[:, None] * [1, 0, 0], [0, 0.9, 0]])
    shares = PAIR_FEATURES["bobkov"].compute(one_patch(offsets, 0 * offsets + [0, 0, 1], [0, 0, 1]))[:, 2] / np.pi
    assert_allclose(shares[-2:], [1, 2 / 8], atol=1e-6)  # the second has only its two ends


def test_normals_face_the_viewpoint_or_else_the_hollow_side():
    bowl = unit(np.random.default_rng(0).normal(size=(6000, 3)))
    scan = prepare(bowl[bowl[:, 2] < -0.3], "bowl")
    assert (patch_cloud(scan, scan.points[:9], 0.3).normals[:, 2] > 0).all()
    assert (patch_cloud(scan, scan.points[:9], 0.3, viewpoint=np.array([0, 0, -50])).normals[:, 2] < 0).all()


@pytest.mark.parametrize("most", [256, 2048, 5000])
def test_a_dense_patch_is_sampled_to_the_points_asked_for(most):
    scan = prepare(np.random.default_rng(0).uniform(-1, 1, (150_000, 3)) * [1, 1, 0.2], "slab")
    cloud = patch_cloud(scan, np.zeros((1, 3)), 0.6, most)
    assert 0.85 * most < gather_patches(cloud, build_tree(cloud.points), slice(None), most).starts[1] <= most


@pytest.mark.parametrize("options", [{}, {"patch_points": 5000}])
def test_two_scans_match(example, options):
    source, target = example.source[::12], example.target[::4]
    best = cdist(features(example.source, source, **options), features(example.target, target, **options)).argmin(1)
    gaps = np.linalg.norm(apply_transform(example.truth, source) - target[best], axis=1)
    assert np.mean(gaps < 0.1) > 0.1


def test_a_keypoint_off_the_scan_gets_finite_features(example):
    assert np.isfinite(features(example.target, example.target[:1] + 50)).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"radius": 300}, "too large"),
        ({"radius": 3e-4}, "too small"),
        ({"radius": 0.3, "voxel_size": 0.05}, "only one"),
        ({"patch_points": 10**9}, "patch_points"),
        ({"viewpoint": (0, np.nan, 0)}, "viewpoint"),
        ({"viewpoint": (0, 0, 0), "descriptor": "ppf-pyramid"}, "has no patches"),
        ({"model": "nowhere.onnx"}, "no such file"),
        ({"model": __file__}, "not a model"),
        ({"model": RANKER}, "no descriptor network"),
        ({"model": ppf_pyramid.WEIGHTS}, "is a ppf-pyramid model"),
    ],
)
def test_bad_options_are_named(example, options, cause):
    with pytest.raises(foldreg.InputError, match=cause):
        foldreg.describe(example.target, **{"descriptor": "ppf-foldnet"} | options)


def test_a_model_file_is_read_by_its_version_and_again_when_it_changes(example, tmp_path):
    path, model = tmp_path / "model.onnx", onnx.load(ppf_pyramid.WEIGHTS)
    onnx.helper.set_model_props(model, {"foldreg.model": "1"})
    onnx.save(model, path)
    assert_array_equal(foldreg.describe(example.target, model=path).features, foldreg.describe(example.target).features)
    path.write_bytes(WEIGHTS.read_bytes())
    assert foldreg.describe(example.target, model=path, keypoints=example.target[:3]).descriptor == "ppf-foldnet"
    onnx.helper.set_model_props(model, {"foldreg.model": "2"})
    onnx.save(model, path)
    with pytest.raises(foldreg.InputError, match="newer foldreg"):
        foldreg.describe(example.target, model=path)


def test_the_command_writes_what_the_function_gives(example, keypoints, expected, tmp_path):
    np.save(tmp_path / "keypoints.npy", keypoints)
    arguments = ["describe", example.folder / "target.ply", "-o", tmp_path / "found.npz", "--radius", 0.3]
    arguments = [*map(str, arguments), "--descriptor", "ppf-foldnet", "--keypoints", str(tmp_path / "keypoints.npy")]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    with np.load(tmp_path / "found.npz") as stored:
        assert_array_equal(stored["points"], keypoints)
        assert_array_equal(stored["features"], expected)
        assert (stored["format_version"], stored["descriptor"]) == (1, "ppf-foldnet")
    assert "already exists" in CliRunner().invoke(app, arguments).stderr
