import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from foldreg import InputError
from foldreg.fusion.frames import given_camera
from foldreg.fusion.layouts import find_camera, find_recordings

START = 1305031229.0


def tum_folder(folder, box, frame_times, pose_times, heading="# depth maps"):
    """The camera takes a step in each tenth of a second."""
    folder.mkdir()
    listed = [f"{START + time:.6f} depth/{START + time:.6f}.png" for time in frame_times]
    (folder / "depth.txt").write_text("\n".join([heading, "# timestamp filename", *listed]))
    poses = [box.pose_at(10 * time) for time in pose_times]
    rows = [[*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()] for pose in poses]
    table = np.column_stack([START + np.array(pose_times), rows])
    table[1::2, 4:] *= -1  # the same turns
    np.savetxt(folder / "groundtruth.txt", table, "%.6f", header="timestamp tx ty tz qx qy qz qw")
    return folder


def focal_length(folder):
    return find_camera(find_recordings(folder)[0]).fx


def test_tum_poses_are_interpolated_but_not_across_gaps(tmp_path, box):
    frames = [-0.5, 0.025, 0.11, 0.5, 0.99, 1.5]
    folder = tum_folder(tmp_path / "run", box, frames, [0.1, 0, 0.05, 0.05, 1.0])
    with (folder / "groundtruth.txt").open("a") as file:
        file.write(f"{START + 0.5} nan nan nan 0 0 0 1\n{START + 1.5} 0 0 0 0 0 0 0\n")
    poses = [frame.world_from_camera for frame in find_recordings(folder)[0].frames]
    assert [pose is not None for pose in poses] == [False, True, True, False, True, False]
    assert_allclose([poses[1], poses[2], poses[4]], [box.pose_at(step) for step in (0.25, 1, 10)], atol=1e-4)


def test_tum_lists_read_the_same_however_they_were_saved(tmp_path, box):
    folder = tum_folder(tmp_path / "run", box, [0.01, 0.03], [0, 0.05])
    clean = find_recordings(folder)[0].frames
    for name in ("depth.txt", "groundtruth.txt"):
        text = (folder / name).read_text().replace("# timestamp", "\ntimestamp").replace(" ", ",\t").replace("/", "\\")
        (folder / name).unlink()
        (folder / name.upper()).write_text(text.replace("\n", " # note\r\n"), "utf-8-sig")
    for one, other in zip(clean, find_recordings(folder)[0].frames, strict=True):
        assert one.image == other.image
        assert_allclose(one.world_from_camera, other.world_from_camera)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("groundtruth.txt", "# poses\n1.0 0 0 0 0 0 1\n", "groundtruth.txt: line 2 is not 'time tx"),
        ("groundtruth.txt", "# poses\n", "groundtruth.txt: holds no valid pose"),
        ("depth.txt", "1,5 depth/a.png\n", "depth.txt: line 1 is not a time and a file name"),
    ],
)
def test_a_broken_tum_list_is_refused(tmp_path, box, name, text, message):
    folder = tum_folder(tmp_path / "run", box, [0], [0])
    (folder / name).write_text(text)
    with pytest.raises(InputError, match=message):
        find_recordings(folder)


def test_tum_intrinsics_follow_the_sensor_that_is_named(tmp_path, box):
    assert focal_length(tum_folder(tmp_path / "a", box, [0], [0], "# file: 'rgbd_dataset_freiburg2_desk.bag'")) == 520.9
    assert focal_length(tum_folder(tmp_path / "tum_fr3_office", box, [0], [0])) == 535.4
    assert focal_length(tum_folder(tmp_path / "mine", box, [0], [0])) == 525


def test_the_nearest_intrinsics_win(scene, box, monkeypatch):
    (scene / "seq-01").rename(scene / "unpacked")
    (scene / "seq-01").mkdir()
    inner = (scene / "unpacked").rename(scene / "seq-01" / "seq-01")
    monkeypatch.chdir(inner)
    assert focal_length(scene) == focal_length(scene.parent) == focal_length(inner.relative_to(inner)) == 90
    np.savetxt(inner / "Camera-Intrinsics.TXT", box.camera * [[2], [2], [1]])
    assert focal_length(scene) == 180
    (inner / "Camera-Intrinsics.TXT").unlink()
    (scene / "camera-intrinsics.txt").unlink()
    assert focal_length(scene) == 585


@pytest.mark.parametrize("word", ["-inf", "-INF", "nan", "-1.#INF", "-nan(ind)", "0", "", "2"])
def test_a_lost_pose_is_no_pose(scene, word):
    rows = [[word] * 4] * 4 if word != "2" else np.diag([2, 2, 2, 1]).astype(str)
    (scene / "seq-01" / "frame-000002.pose.txt").write_text("\n".join(map(" ".join, rows)))
    (scene / "seq-01" / "._frame-000003.depth.png").write_bytes(b"\0")
    frames = find_recordings(scene)[0].frames
    assert [frame.world_from_camera is None for frame in frames] == [index == 2 for index in range(7)]


def test_folders_without_frames_say_what_to_do(scene, box, tmp_path):
    box.save_sequence(tmp_path / "other" / "seq-01", [0])
    with pytest.raises(InputError, match=r"fuse one at a time, such as .*my scene"):
        find_recordings(tmp_path)
    (packed := tmp_path / "packed").mkdir()
    with pytest.raises(InputError, match="holds no depth frames: expected"):
        find_recordings(packed)
    (packed / "seq-01.zip").touch()
    with pytest.raises(InputError, match=r"unpack seq-01\.zip"):
        find_recordings(packed)
    (packed / "depth.txt").touch()
    with pytest.raises(InputError, match=r"no groundtruth\.txt"):
        find_recordings(packed)


def test_intrinsics_as_users_give_them(scene, box):
    for given in ("90,92,62,49", "90, 92, 62, 49", (90, 92, 62, 49), box.camera, str(scene / "camera-intrinsics.txt")):
        camera = given_camera(given)
        assert (camera.fx, camera.fy, camera.cx, camera.cy) == (90, 92, 62, 49)
    for given in ("90,92,62", (0, 92, 62, 49), box.camera.T, [90, 92, 62, np.nan], ""):
        with pytest.raises(InputError, match="intrinsics: must be"):
            given_camera(given)
