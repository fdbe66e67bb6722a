import numpy as np
import pytest

import foldreg
from foldreg.io.folders import scan_files

POINTS = np.random.default_rng(0).normal(size=(100, 3))


def names(paths):
    return [path.name for path in scan_files(paths)]


def test_scans_come_in_natural_order_and_side_files_stay_out(tmp_path):
    scans = ["log pile.txt", "pose_1.csv", "Scan 2.PLY", "scan 10.xyz", "scan 11.npy"]
    for name in scans:
        foldreg.write(tmp_path / name, POINTS)
    for name in ("._Scan 2.PLY", ".hidden.ply", "~$pose_1.csv", "gt.log", "photo.png"):
        (tmp_path / name).write_bytes(b"\0\5\26\7")
    (tmp_path / "older.ply").mkdir()
    (tmp_path / "README.txt").write_text("Scanned on 3 May 2020 from 4 stations, 2 of them outdoors.\n" * 50)
    (tmp_path / "log.txt").write_text("2020-05-03 12:00:01 station 4 gave 100 points in 3 s, all saved\n" * 50)
    (tmp_path / "overlap.tsv").write_text("a.ply\tb.ply\t0.5\n" * 50)
    np.savetxt(tmp_path / "camera-intrinsics.txt", np.eye(3))
    np.savetxt(tmp_path / "a-to-b.txt", np.eye(4))
    np.savetxt(tmp_path / "stations.txt", np.tile(np.eye(4), (20, 1)))
    np.save(tmp_path / "a-to-b.npy", np.eye(4))
    for name in ("groundTruth.txt", "poses.txt", "KeyFrameTrajectory.txt"):
        np.savetxt(tmp_path / name, np.ones((50, 8)))
    assert names([tmp_path]) == names(str(tmp_path)) == scans


@pytest.mark.parametrize(
    "row", ["1,5;2,5;3,5", "P7,1.5,2.5,-3e-2,wall,north", '"1.5"\t"2.5"\t"3.5"', "1,000.5 2,000.5 3.5", "nan nan nan"]
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_scans_stay_in_however_they_were_saved(tmp_path, row, encoding):
    (tmp_path / "scan.csv").write_bytes(("Site A\r\n\r\nx,y,z\r\n" + f"{row}\r\n" * 40).encode(encoding))
    assert names(tmp_path) == ["scan.csv"]


def test_each_file_that_is_skipped_is_named(tmp_path, caplog):
    for name in ("a.ply", "gps.csv", "imu.csv"):
        foldreg.write(tmp_path / name, POINTS)
    foldreg.write(tmp_path / "few.txt", POINTS[:5])
    np.savez(tmp_path / "a.npz", points=POINTS, features=POINTS, descriptor="fpfh")
    for name in ("b.rcs", ".DS_Store", *(f"photo{number}.jpg" for number in range(40))):
        (tmp_path / name).touch()
    (tmp_path / "day 2").mkdir()
    assert names([tmp_path / "imu.csv", tmp_path]) == ["imu.csv", "a.ply"]
    listed = [message.rpartition(": ")[2] for message in caplog.messages]
    assert listed == ["a.npz", "b.rcs, photo0.jpg to photo39.jpg (40 files)", "day 2", "few.txt", "gps.csv"]


def test_a_merged_cloud_is_a_scan_unless_align_wrote_it_here(tmp_path):
    for name in ("a.ply", "merged.ply", "merged-group-2.laz"):
        foldreg.write(tmp_path / name, POINTS)
    assert names(tmp_path) == ["a.ply", "merged.ply", "merged-group-2.laz"]
    (tmp_path / "poses.json").write_text('{"format": "foldreg.alignment", "names": ["a.ply", "old/merged.ply"]}')
    assert names(tmp_path) == ["a.ply", "merged.ply"]


def test_named_files_and_damaged_scans_are_kept(tmp_path):
    (tmp_path / "poses.txt").write_text("1 2 3\n")
    (tmp_path / "empty.ply").touch()
    assert names([tmp_path / "poses.txt", tmp_path]) == ["poses.txt", "empty.ply"]


def test_no_scans_is_an_error_that_names_the_folder(tmp_path):
    with pytest.raises(foldreg.InputError, match="absent: no such file"):
        scan_files([tmp_path / "absent"])
    with pytest.raises(foldreg.InputError, match=f"{tmp_path.name}: holds no scans; foldreg reads"):
        scan_files([tmp_path])
    (tmp_path / "day 1").mkdir()
    with pytest.raises(foldreg.InputError, match="such as day 1, are not searched"):
        scan_files([tmp_path])
