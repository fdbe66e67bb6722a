import shutil

import numpy as np
import pytest

from foldreg.benchmarks.scans import measure_overlap, read_view_set, scan_pairs
from foldreg.errors import InputError
from foldreg.geometry.transforms import rigid


@pytest.fixture
def folder(made_data, tmp_path):
    return shutil.copytree(made_data / "objects" / "bunny", tmp_path / "thing")


def test_objects_are_judged_within_five_resolutions(folder):
    views = read_view_set(folder)
    pair = views.pairs()[0]
    shifted = [pair.truth @ rigid(np.eye(3), np.array([k * views.resolution, 0, 0])) for k in (4.9, 5.1)]
    assert [pair.judge(pose).right for pose in shifted] == [True, False]


def test_listed_overlap_is_used_and_the_rest_measured(folder):
    (folder / "overlap.tsv").write_text("target\tsource\toverlap\ncloud_bin_0.ply\tcloud_bin_1.ply\t0.09\n")
    views = read_view_set(folder)
    assert len(views.pairs()) == 5
    assert views.overlap("cloud_bin_0.ply", "cloud_bin_2.ply") == 1


def test_truth_file_may_be_lower_case_and_name_absent_views(folder):
    (folder / "groundTruth.txt").rename(folder / "groundtruth.txt")
    (folder / "cloud_bin_3.ply").unlink()
    assert [pair.suite for pair in scan_pairs([folder], kind="lidar")] == ["lidar"] * 3


@pytest.mark.parametrize("text", ["", "a b c two", "a b c 1 cloud_bin_0.ply 1 0", "a b c 1 view.ply" + " 0" * 16])
def test_broken_truth_file_is_named(folder, text):
    (folder / "groundTruth.txt").write_text(text)
    with pytest.raises(InputError, match=r"groundTruth\.txt"):
        read_view_set(folder)


@pytest.mark.parametrize(("name", "millimetres"), [("armadillo", 0.89), ("bunny", 0.90)])
def test_real_resolution_is_near_the_recorded_one(shared_data, name, millimetres):
    assert 1000 * read_view_set(shared_data / "objects" / name).resolution == pytest.approx(millimetres, rel=0.07)


def test_measured_overlap_is_near_the_listed_one(shared_data):
    listed = read_view_set(shared_data / "objects" / "bunny")
    target, source = "bun000.ply", "bun090.ply"
    measured = measure_overlap(listed.views[source], listed.views[target], listed.truth(target, source))
    assert measured == pytest.approx(listed.overlap(target, source), abs=0.02)


def test_every_real_sweep_loads(shared_data):
    pairs = scan_pairs(sorted((shared_data / "lidar").iterdir()))
    assert len(pairs) == 6
    assert all(len(load().points) > 10_000 for pair in pairs for load in (pair.load_source, pair.load_target))
