import laspy
import numpy as np
import pytest

import foldreg
from foldreg.cloud import COLOUR, Cloud
from foldreg.multiview.merging import merge

POINTS = np.random.default_rng(0).uniform(1, 50, (5, 3)).round(3)
IN_PLACE = foldreg.Alignment(("a", "b"), (np.eye(4),) * 2, ((0, 1),), (np.eye(4),) * 2, ("", ""), (), 1, 0)


def flight_line(path, point_format, is_standard_time=True):
    data = laspy.LasData(laspy.LasHeader(point_format=point_format, version="1.2" if point_format < 6 else "1.4"))
    data.header.global_encoding.gps_time_type = int(is_standard_time)
    data.add_extra_dim(laspy.ExtraBytesParams("Pulse width", "f4"))
    data.x, data.y, data.z = POINTS.T
    data.gps_time, data["Pulse width"] = np.full(5, 3600), np.full(5, 4.5)
    data["scan_angle_rank" if point_format < 6 else "scan_angle"] = np.full(5, 12 if point_format < 6 else 2000)
    data.write(path)
    return path


@pytest.mark.parametrize(("formats", "version"), [((1, 1), "1.2"), ((1, 3), "1.4"), ((1, 6), "1.4"), ((6, 6), "1.4")])
def test_merged_las_keeps_the_time_type_and_the_scan_angle(tmp_path, formats, version):
    paths = [flight_line(tmp_path / f"{index}.las", kind) for index, kind in enumerate(formats)]
    assert foldreg.write(tmp_path / "merged.las", merge(paths, IN_PLACE)[0]) == []
    merged = laspy.read(tmp_path / "merged.las")
    assert (merged.header.version, merged.header.global_encoding.gps_time_type.name) == (version, "STANDARD")
    angles = merged.scan_angle * 0.006 if merged.point_format.id >= 6 else merged.scan_angle_rank
    assert angles.tolist() == [12] * 10
    assert list(merged.point_format.extra_dimension_names) == ["Pulse width", "scan_index"]
    assert merged["Pulse width"].tolist() == [4.5] * 10


def test_mixed_kinds_of_time_are_reported(tmp_path):
    paths = [flight_line(tmp_path / "a.las", 1), flight_line(tmp_path / "b.las", 1, is_standard_time=False)]
    assert merge(paths, IN_PLACE)[1] == ["has GPS week times and standard times mixed in gps_time"]


@pytest.mark.parametrize(("kind", "fulls"), [(np.float32, (1, 255)), (np.uint16, (255, 65535))])
def test_colours_of_one_type_but_different_ranges_are_matched(kind, fulls):
    clouds = [Cloud(POINTS, dict.fromkeys(COLOUR, np.full(5, full, kind))) for full in fulls]
    assert merge(clouds, IN_PLACE)[0].whole().attributes["red"].tolist() == [fulls[1]] * 10
