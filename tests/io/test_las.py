import multiprocessing
import struct
from dataclasses import replace

import laspy
import numpy as np
import pyproj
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


def patched(path, place, form, value):
    content = bytearray(path.read_bytes())
    struct.pack_into(form, content, place, value)
    path.write_bytes(content)
    return path


def test_extra_fields_keep_their_names_types_and_values(tmp_path):
    header = laspy.LasHeader(version="1.2", point_format=1)
    header.add_extra_dim(laspy.ExtraBytesParams("Pulse width", "u2", scales=[0.1], offsets=[0]))
    header.add_extra_dim(laspy.ExtraBytesParams("Echo", "u1", no_data=[255]))
    values = {"NormalX": 0.6, "NormalY": 0, "NormalZ": 0.8, "Red": 9, "Green": 8, "Blue": 7, "n" * 32: 5}
    header.add_extra_dims([laspy.ExtraBytesParams(name, "f4" if "Normal" in name else "u1") for name in values])
    data = laspy.LasData(header)
    data.x, data.y, data.z = POINTS.T
    for name, value in (values | {"Pulse width": 4.5, "Echo": 3}).items():
        data[name] = np.full(3, value)
    data.write(tmp_path / "a.las")

    quarter_turn = np.array([[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    assert io.write(tmp_path / "b.las", io.move(io.read(tmp_path / "a.las"), quarter_turn)) == []
    moved = laspy.read(tmp_path / "b.las")
    assert moved.point_format.dtype() == data.point_format.dtype()
    found = {name: float(np.array(moved[name])[0]) for name in moved.point_format.extra_dimension_names}
    assert found == pytest.approx(values | {"Pulse width": 4.5, "Echo": 3, "NormalX": 0, "NormalY": 0.6})
    assert moved.header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs[1].no_data == [255]


def test_an_extra_field_follows_its_attribute(tmp_path):
    save_with_laspy(tmp_path / "a.las")
    cloud = io.read(tmp_path / "a.las")
    io.write(tmp_path / "b.las", replace(cloud, attributes={"range": np.array([1e9, np.nan, 0.25])}))
    assert_array_equal(laspy.read(tmp_path / "b.las")["range"], [1e9, np.nan, 0.25])
    io.write(tmp_path / "c.las", replace(cloud, attributes={"Pulse width": np.arange(3)}))
    assert list(laspy.read(tmp_path / "c.las").point_format.extra_dimension_names) == ["Pulse width"]


@pytest.mark.parametrize("minor", [0, 1])
def test_the_oldest_versions_are_written(tmp_path, minor):
    save_with_laspy(tmp_path / "a.las")
    assert io.write(tmp_path / "b.las", patched(tmp_path / "a.las", 25, "B", minor)) == []
    written = laspy.read(tmp_path / "b.las")
    assert (written.header.version.minor, written.gps_time[0]) == (minor, 1e9 + 0.25)


@pytest.mark.parametrize(("version", "point_format"), [("1.2", 3), ("1.4", 7)])
@pytest.mark.parametrize("crs", [GEOTIFF, CoordinateSystem(pyproj.CRS(32633).to_wkt())])
def test_a_coordinate_system_is_spelt_as_the_version_needs(tmp_path, version, point_format, crs):
    save_with_laspy(tmp_path / "a.las", version, point_format)
    assert io.write(tmp_path / "b.las", replace(io.read(tmp_path / "a.las"), crs=crs)) == []
    header = laspy.read(tmp_path / "b.las").header
    assert (header.version, header.parse_crs().to_epsg()) == (version, 32633)
    records = [record.record_id for record in header.vlrs.get_by_id("LASF_Projection")]
    assert (records, header.global_encoding.wkt) == (([2112], True) if version == "1.4" else ([34735], False))


def test_a_coordinate_system_that_cannot_be_respelt_is_reported(tmp_path):
    save_with_laspy(tmp_path / "old.las")
    (lost,) = io.write(tmp_path / "a.las", replace(io.read(tmp_path / "old.las"), crs=WKT))
    assert "needs 1.4" in lost
    save_with_laspy(tmp_path / "new.las", "1.4", 7)
    own = CoordinateSystem(geotiff={34735: struct.pack("<8H", 1, 1, 0, 1, 3072, 0, 1, 32767)})
    (lost,) = io.write(tmp_path / "b.las", replace(io.read(tmp_path / "new.las"), crs=own))
    assert ("the coordinate system" in lost, io.read(tmp_path / "b.las").crs) == (True, None)


@pytest.mark.parametrize(("version", "point_format"), [("1.2", 3), ("1.4", 7)])
def test_stale_bounds_are_not_damage(tmp_path, caplog, version, point_format):
    save_with_laspy(tmp_path / "a.laz", version, point_format)
    assert_allclose(io.read(patched(tmp_path / "a.laz", 179, "<d", 5)).points, POINTS, rtol=0, atol=1e-9)
    assert "outside the bounds" in caplog.text


def test_an_unchunked_laz_is_read(tmp_path, saved):
    save_with_laspy(tmp_path / "a.laz")
    content = bytearray((tmp_path / "a.laz").read_bytes())
    record, (start,) = content.index(b"laszip encoded") + 52, struct.unpack_from("<I", content, 96)
    content[record], content[record + 12 : record + 16] = 1, bytes(4)
    old = content[:start] + content[start + 8 : struct.unpack_from("<Q", content, start)[0]]
    assert_allclose(io.read(saved("old.laz", bytes(old))).points, POINTS, rtol=0, atol=1e-9)
    with pytest.raises(InputError, match="damaged"):
        io.read(saved("cut.laz", bytes(old[:-20])))
