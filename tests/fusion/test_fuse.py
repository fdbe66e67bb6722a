import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

import foldreg
from foldreg.benchmarks.logs import read_log
from foldreg.benchmarks.scans import read_view_set
from foldreg.benchmarks.threedmatch import find_scenes, registration_pairs
from foldreg.cli import app
from foldreg.fusion import fuse
from foldreg.geometry.transforms import invert, random_motion
from foldreg.io.folders import scan_files

COARSE = {"voxel_size": 0.02, "frames": 3}


def points_of(fragment):
    return foldreg.read(fragment.path).points


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_fragments_lie_on_the_walls_as_their_first_frame_sees_them(scene, box, tmp_path):
    world = random_motion(np.random.default_rng(0), 5e6)
    box.save_sequence(scene / "seq-01", range(4), world)
    box.save_sequence(scene / "seq-02", [9], world)
    for index in (0, 4, 5, 6):
        np.savetxt(scene / "seq-01" / f"frame-{index:06}.pose.txt", np.full((4, 4), -np.inf))
    made = fuse(scene, tmp_path / "out", max_depth=100, **COARSE)
    assert [len(fragment.frames) for fragment in made.fragments] == [2, 1, 1]
    assert (len(made.without_pose), made.unusable) == (4, ())
    for fragment, step in zip(made.fragments, (1, 3, 9), strict=True):
        assert_allclose(invert(world) @ fragment.pose, box.pose_at(step), atol=1e-6)
        heights = box.heights(points_of(fragment), box.pose_at(step))
        assert len(heights) == fragment.points > 3000
        assert np.abs(heights).max() < 0.02
        assert np.median(np.abs(heights)) < 0.003
        assert abs(heights.mean()) < 0.0007  # Half a pixel's error would move the walls by more.


def test_the_output_feeds_the_other_commands(scene, box, tmp_path):
    out = tmp_path / "new" / "out"
    made = fuse(scene, out, **COARSE)
    assert scan_files(out) == [fragment.path for fragment in made.fragments] == sorted(out.glob("cloud_bin_?.ply"))
    truth = invert(box.pose_at(0)) @ box.pose_at(6)
    (pair,) = registration_pairs(find_scenes(out))
    views = read_view_set(out)
    assert len(views.pairs()) == 3
    for judged in (pair, views.pair("cloud_bin_0.ply", "cloud_bin_2.ply")):
        assert judged.judge(truth).right
        assert not judged.judge(invert(truth)).right
    assert (out / "cloud_bin_1.info.txt").read_text().startswith("my scene\tseq-01\t3\t5\n")


def test_a_tum_recording_is_fused_at_its_own_scale(box, tmp_path):
    for step in range(2):
        box.save_depth(tmp_path / "depth" / f"{step}.png", box.pose_at(step), scale=5000)
    (tmp_path / "depth.txt").write_text("0.0 depth/0.png\n1.0 depth/1.png\n1.01 depth/absent.png\n7.0 depth/1.png\n")
    poses = [box.pose_at(step) for step in range(2)]
    rows = [[time, *pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()] for time, pose in enumerate(poses)]
    np.savetxt(tmp_path / "groundtruth.txt", rows)
    with pytest.raises(foldreg.InputError, match=r"128 x 96 pixels, which does not fit .* pass --intrinsics"):
        fuse(tmp_path, tmp_path / "out", **COARSE)
    with pytest.raises(foldreg.InputError, match="holds the depth frames"):
        fuse(tmp_path, tmp_path, overwrite=True)
    made = fuse(tmp_path, tmp_path / "out", intrinsics=box.camera, **COARSE)
    assert (len(made.fragments), len(made.without_pose), len(made.unusable)) == (1, 1, 1)
    assert np.median(np.abs(box.heights(points_of(made.fragments[0]), poses[0]))) < 0.003


def test_the_command_counts_what_it_skips(scene, tmp_path, capfd):
    frames = scene / "seq-01"
    (frames / "frame-000001.pose.txt").unlink()
    (frames / "frame-000002.depth.png").write_bytes((frames / "frame-000002.depth.png").read_bytes()[:200])
    Image.new("RGB", (128, 96)).save(frames / "frame-000003.depth.png")
    Image.new("I;16", (128, 96)).save(frames / "frame-000004.depth.png")
    ran = CliRunner().invoke(app, ["fuse", str(scene), "-o", str(tmp_path / "out"), "--voxel-size", "0.02"])
    assert ran.exit_code == 0
    assert "3 fused, 1 skipped without a valid pose (the first is frame-000001.depth.png), 3 skipped as" in ran.stdout
    for cause in ("2.depth.png: is damaged", "3.depth.png: is not a depth image", "4.depth.png: has no depth"):
        assert cause in ran.stderr
    assert "Open3D" not in ran.output + "".join(capfd.readouterr())


def test_earlier_output_is_replaced_only_when_asked_and_then_whole(scene, tmp_path):
    out = tmp_path / "out"
    fuse(scene, out, **COARSE)
    (out / "notes.txt").write_text("mine")
    first = contents(out)
    with pytest.raises(foldreg.InputError, match="--force"):
        fuse(scene, out, **COARSE)
    with pytest.raises(foldreg.InputError, match=r"has no depth within 0\.1 m"):
        fuse(scene, out, max_depth=0.1, overwrite=True, **COARSE)
    assert contents(out) == first
    fuse(scene, out, overwrite=True, **COARSE)
    assert contents(out) == first
    fuse(scene, out, voxel_size=0.02, overwrite=True)
    assert [path.name for path in scan_files(out)] == ["cloud_bin_0.ply"]
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"voxel_size": 1e-5}, "far finer than a pixel"),
        ({"voxel_size": 6}, "agree on no surface"),
        ({"frames": 0}, "frames: must be"),
        ({"depth_scale": -1}, "depth_scale: must be"),
    ],
)
def test_settings_that_cannot_work_are_refused(scene, tmp_path, options, message):
    with pytest.raises(foldreg.InputError, match=message):
        fuse(scene, tmp_path / "out", **options)


def test_the_kitchen_matches_the_published_fragments(shared_data, tmp_path):
    made = fuse(shared_data / "depth" / "redkitchen", tmp_path)
    assert len(made.fragments) == 2
    for fragment in made.fragments:
        ours = points_of(fragment)
        theirs = foldreg.read(shared_data / "3dmatch" / "full-resolution" / fragment.path.name).points
        for first, second in ((ours, theirs), (theirs, ours)):
            assert np.median(KDTree(second).query(first[::50])[0]) < 0.004
    published = shared_data / "3dmatch" / "3DMatch" / "7-scenes-redkitchen"
    assert_allclose(read_log(tmp_path / "gt.log")[0, 1], read_log(published / "gt.log")[0, 1], atol=1e-4)
    ours, theirs = (read_log(folder / "gt.info", size=6)[0, 1] for folder in (tmp_path, published))
    assert_allclose(ours / ours[0, 0], theirs / theirs[0, 0], rtol=0.15, atol=0.05)
