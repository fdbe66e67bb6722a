import multiprocessing
import struct
from dataclasses import replace

import laspy
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from foldreg import io
from foldreg.cloud import Cloud, CoordinateSystem
from foldreg.errors import InputError

POINTS = np.array([[10.001, 20.002, 3.003], [45.5, -7.25, 0], [-3, 8, 12.125]])
GEOTIFF = CoordinateSystem(geotiff={34735: struct.pack("<8H", 1, 1, 0, 1, 3072, 0, 1, 32633)})
WKT = CoordinateSystem('PROJCS["WGS 84 / UTM zone 33N"]')


def save_with_laspy(path, version="1.2", point_format=3):
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.scales = [0.001] * 3
    header.add_extra_dim(laspy.ExtraBytesParams("range", "i2", scales=[0.5], offsets=[0]))
    header.vlrs.append(laspy.VLR("vendor", 1, "", b"settings"))
    data = laspy.LasData(header)
    data.x, data.y, data.z = POINTS.T
    data.classification, data.intensity, data.gps_time = [2, 6, 9], [1, 2, 60000], [1e9 + 0.25, 2, 3]
    data.red, data.withheld, data["range"] = [1, 300, 65535], [0, 1, 0], np.array([0.5, 1, 7.5])
    data.write(path)
    return data


@pytest.mark.parametrize("suffix", [".las", ".LAZ"])
@pytest.mark.parametrize(("version", "point_format"), [("1.2", 3), ("1.4", 7)])
def test_a_file_moved_to_utm_keeps_millimetres_and_every_field(tmp_path, suffix, version, point_format):
    original = save_with_laspy(tmp_path / f"a{suffix}", version, point_format)
    cloud = io.read(tmp_path / f"a{suffix}")
    assert_allclose(cloud.points, POINTS, rtol=0, atol=1e-9)
    shift = np.eye(4)
    shift[:3, 3] = 500000.1234, 5400000.5678, 100
    assert io.write(tmp_path / f"b{suffix}", io.move(cloud, shift)) == []

    moved = laspy.read(tmp_path / f"b{suffix}")
    assert_allclose(moved.xyz, POINTS + shift[:3, 3], rtol=0, atol=1e-4)
    assert_allclose(moved.header.mins, moved.xyz.min(axis=0), rtol=0, atol=1e-6)
    assert moved.header.are_points_compressed == (suffix == ".LAZ")
    assert (moved.header.version, moved.point_format) == (original.header.version, original.point_format)
    assert moved.header.vlrs.get_by_id("vendor")[0].record_data == b"settings"
    for name in list(original.point_format.dimension_names)[3:]:
        assert_array_equal(moved[name], original[name])


@pytest.mark.parametrize("crs", [GEOTIFF, WKT])
@pytest.mark.parametrize("from_las", [False, True])
def test_the_coordinate_system_is_replaced(tmp_path, crs, from_las):
    save_with_laspy(tmp_path / "a.las")
    cloud = io.read(tmp_path / "a.las") if from_las else Cloud(POINTS)
    io.write(tmp_path / "b.las", replace(cloud, crs=crs))
    stated = io.read(tmp_path / "b.las")
    assert stated.crs == crs
    assert laspy.read(tmp_path / "b.las").header.global_encoding.wkt == (crs is WKT)
    assert "the coordinate system" in io.write(tmp_path / "c.ply", stated)
    io.write(tmp_path / "c.las", replace(stated, crs=None))
    assert io.read(tmp_path / "c.las").crs is None


def test_a_laspy_object_gives_its_scaled_points(tmp_path):
    assert_allclose(io.as_cloud(save_with_laspy(tmp_path / "a.las")).points, POINTS, rtol=0, atol=1e-9)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_worker_reads_and_writes_laz_after_its_parent(tmp_path):
    io.write(tmp_path / "a.laz", np.random.default_rng(0).random((120_000, 3)))
    assert len(io.read(tmp_path / "a.laz")) == 120_000
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(io.write, (tmp_path / "b.laz", tmp_path / "a.laz")).get(60) == []


def test_what_does_not_fit_is_said(tmp_path):
    cloud = Cloud(np.vstack([POINTS, [np.nan] * 3]), {"intensity": np.array([0, 0.25, 1, 0], np.float32)})
    invalid, intensity = io.write(tmp_path / "a.las", cloud)
    assert "NaN" in invalid
    assert "original_intensity" in intensity
    data = laspy.read(tmp_path / "a.las")
    assert (data.intensity.tolist(), data.original_intensity.tolist()) == ([0, 16384, 65535], [0, 0.25, 1])


def test_sixteen_bit_colours_become_eight_in_ply(tmp_path):
    save_with_laspy(tmp_path / "a.las")
    assert "colour depth beyond 8 bits" in io.write(tmp_path / "b.ply", io.read(tmp_path / "a.las"))
    assert io.read(tmp_path / "b.ply").attributes["red"].tolist() == [0, 1, 255]


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("place", [100, 107], ids=["records", "points"])
def test_a_huge_count_is_refused(tmp_path, saved, suffix, place):
    save_with_laspy(tmp_path / f"a{suffix}")
    content = bytearray((tmp_path / f"a{suffix}").read_bytes())
    struct.pack_into("<I", content, place, 4_000_000_000)
    with pytest.raises(InputError, match="cut short"):
        io.read(saved(f"b{suffix}", bytes(content)))
