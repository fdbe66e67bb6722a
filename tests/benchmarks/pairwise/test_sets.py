import shutil
import struct
import zipfile
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import foldreg
from foldreg.benchmarks.pairwise.protocol import digest_set
from foldreg.benchmarks.scans import find_view_sets
from foldreg.benchmarks.views import find_viewpoint, tidy
from foldreg.errors import InputError
from foldreg.geometry.transforms import invert


def assert_same_truths(views, expected, tolerance=1e-9):
    assert list(views.truths) == list(expected.truths)
    np.testing.assert_allclose(list(views.truths.values()), list(expected.truths.values()), atol=tolerance)


def test_views_are_in_natural_order_and_every_pair_takes_the_later_onto_the_earlier(folder, load, poses):
    views = load(folder)
    assert list(views.views) == ["view1.ply", "view2.ply", "view10.ply", "view11.ply"]
    assert list(views.truths) == list(combinations(views.views, 2))
    np.testing.assert_allclose(
        views.truths["view2.ply", "view10.ply"], invert(poses["view2.ply"]) @ poses["view10.ply"], atol=1e-9
    )


@pytest.mark.parametrize("inside", ["", "hills/", "sets/hills/"])
def test_archive_as_saved_on_windows_or_a_mac_equals_the_folder(folder, load, tmp_path, inside):
    with zipfile.ZipFile(tmp_path / "Hills.ZIP", "w", zipfile.ZIP_DEFLATED) as archive:
        for view in folder.glob("*.ply"):
            archive.write(view, inside + view.name)
            archive.writestr(f"{inside}._{view.name}", "resource fork")
            archive.writestr(f"{inside}{view.stem}.txt", "a range map")
        truth = (folder / "groundTruth.txt").read_text().replace("\n", "\r\n")
        archive.writestr(f"{inside}GROUNDTRUTH.TXT", truth.encode("utf-8-sig"))
        archive.writestr("__MACOSX/groundTruth.txt", "")
    views = load(tmp_path / "Hills.ZIP")
    assert (views.name, digest_set(views)) == ("Hills", digest_set(load(folder)))


def test_damaged_archive_or_view_is_named(folder, load, tmp_path):
    (folder / "view2.ply").write_text("ply\n")
    archive = tmp_path / shutil.make_archive(tmp_path / "packed", "zip", folder)
    with pytest.raises(InputError, match=r"packed\.zip/view2\.ply: "):
        load(archive)
    archive.write_bytes(archive.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"packed\.zip: cannot be unpacked"):
        load(archive)


def test_stanford_conf_equals_the_truth_file(folder, load, poses):
    expected = load(folder)
    (folder / "groundTruth.txt").unlink()
    numbers = {name: [*own[:3, 3], *Rotation.from_matrix(own[:3, :3].T).as_quat()] for name, own in poses.items()}
    lines = [f"bmesh {name.replace('2.ply', '2')} {' '.join(map(str, own))}" for name, own in numbers.items()]
    (folder / "scans.conf").write_text("\r\n".join([*lines, "camera 0 0 0 0 1 0 0", "mesh whole 0 0 0 0 0 0 1"]))
    assert_same_truths(load(folder), expected)
    assert load(folder / "scans.conf").name == "scans"
    (folder / "scans.conf").write_text("camera\nbmesh view1.ply 0 0 0 1")
    with pytest.raises(InputError, match=r"scans\.conf: line 2"):
        load(folder)


def test_real_conf_equals_the_truth_file(shared_data):
    folder = shared_data / "objects" / "dragon_stand"
    plain, conf = find_view_sets([folder, folder / "dragonStandRight.conf"])
    np.testing.assert_allclose(list(conf.truths.values()), list(plain.truths.values()), atol=1e-6)


def test_room_reads_its_file_of_pairs_and_needs_them_all(folder, load, room_truth):
    expected, room = load(folder), folder.rename(folder.with_name("TUM_room"))
    (room / "groundTruth.txt").write_text("not read")
    (room / "groundTruth_pairwise.txt").write_text(room_truth)
    assert_same_truths(load(room), expected)
    (room / "groundTruth_pairwise.txt").write_text(room_truth.replace("4_1_3", "4_3_1"))
    with pytest.raises(InputError, match=r"no record 4_1_3\.ply"):
        load(room)


def test_view_without_a_record_counts_for_the_resolution_alone(folder, load):
    before = load(folder).resolution
    foldreg.write(
        folder / "extra.ply", foldreg.Cloud(np.array([[0.0, 0, 0], [3, 0, 0], [0, 4, 0]]), faces=np.array([[0, 1, 2]]))
    )
    views = load(folder)
    assert (len(views.views), views.resolution_basis) == (4, "faces")
    assert views.resolution == pytest.approx((4 * before + 4) / 5)
    (folder / "view11.ply").unlink()
    assert len(load(folder).truths) == 3


def test_cached_resolution_wins_unless_it_is_no_double(folder, load):
    (folder / "MeshRes.txt").write_bytes(struct.pack("<d", 1.5))
    assert load(folder).resolution == 1.5
    (folder / "MeshRes.txt").write_text("1.500000")
    with pytest.raises(InputError, match=r"MeshRes\.txt"):
        load(folder)


def test_mesh_loses_repeated_and_unused_vertices_and_is_seen_from_its_front():
    points = np.array([[9.0, 9, 9], [0, 0, 1], [1, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]])
    mesh = tidy(foldreg.Cloud(points, faces=np.array([[1, 2, 3], [4, 5, 3]])))
    assert (mesh.points.tolist(), mesh.faces.tolist()) == (points[[1, 2, 3, 5]].tolist(), [[0, 1, 2], [1, 3, 2]])
    assert mesh.normals.tolist() == [[0, 0, 1]] * 4
    assert find_viewpoint(mesh)[2] > 10
    assert not find_viewpoint(foldreg.Cloud(mesh.points, faces=mesh.faces[:, ::-1])).any()


def test_folder_of_sets_gives_each_under_its_own_name(folder):
    shutil.copytree(folder, folder.with_name("dales"))
    assert [views.name for views in find_view_sets([folder.parent])] == ["dales", "hills"]
    with pytest.raises(InputError, match="two are called 'hills'"):
        find_view_sets([folder, folder])
