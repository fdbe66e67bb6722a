"""What a LAS file states is used: its units, and which points are withheld."""

import struct

import laspy
import numpy as np
import pyproj
import pytest
from numpy.testing import assert_allclose

import foldreg
from foldreg import io
from foldreg.cloud import Cloud, CoordinateSystem
from foldreg.geometry.transforms import apply_transform
from foldreg.io import streams
from foldreg.io.crs import as_geotiff, as_wkt, units_of
from foldreg.scan import prepare
from foldreg.visual.report import pair as pair_report

FOOT, SURVEY_FOOT = 0.3048, 1200 / 3937


def keys(values):
    words = [1, 1, 0, len(values), *(word for key, value in values.items() for word in (key, 0, 1, value))]
    return CoordinateSystem(geotiff={34735: struct.pack(f"<{len(words)}H", *words)})


def text(code):
    return CoordinateSystem(pyproj.CRS(code).to_wkt("WKT1_GDAL"))


STATED = [
    (keys({1024: 1, 3072: 25832}), (1, None, False)),
    (keys({1024: 1, 3072: 2263}), (SURVEY_FOOT, None, False)),
    (keys({1024: 1, 3072: 26910, 4099: 9002}), (1, FOOT, False)),
    (keys({1024: 1, 3072: 26910, 3076: 9002, 4096: 5703, 4099: 9003}), (FOOT, SURVEY_FOOT, False)),
    (keys({1024: 2, 2048: 4326}), (None, None, True)),
    (text("EPSG:2263+5703"), (SURVEY_FOOT, 1, False)),
    (text("EPSG:4269+6360"), (None, SURVEY_FOOT, True)),
]


@pytest.mark.parametrize(("crs", "units"), STATED)
def test_units_are_the_same_as_keys_and_as_text(crs, units):
    for spelling in (crs, CoordinateSystem(as_wkt(crs)), CoordinateSystem(geotiff=as_geotiff(crs))):
        assert_allclose(np.array(units_of(spelling), float), np.array(units, float), rtol=1e-12)


@pytest.mark.parametrize(
    ("crs", "unit"),
    [(keys({1024: 1, 2048: 4269, 3072: 32767, 3076: 9003}), SURVEY_FOOT), (CoordinateSystem('PROJCS["site"]'), None)],
)
def test_a_system_with_no_code_gives_what_it_states(crs, unit):
    assert_allclose(np.array(units_of(crs), float), np.array([unit, None, False], float), rtol=1e-12)


@pytest.fixture
def pair(example, tmp_path):
    """The example's source in survey feet with heights in metres, and its target in metres with heights in feet."""
    source, target = example.source / (SURVEY_FOOT, SURVEY_FOOT, 1), example.target / (1, 1, FOOT)
    io.write(tmp_path / "source.las", Cloud(source, crs=text("EPSG:2263+5703")))
    io.write(tmp_path / "target.las", Cloud(target, crs=keys({1024: 1, 3072: 26910, 4099: 9002})))
    expected = apply_transform(example.truth, example.source) / (1, 1, FOOT)
    return [tmp_path / "source.las", tmp_path / "target.las"], source, expected


def test_register_gives_the_matrix_between_the_files_own_coordinates(pair, tmp_path, monkeypatch):
    paths, source, expected = pair
    result = foldreg.register(*paths)
    assert result.verdict == "aligned"
    assert_allclose(apply_transform(result.transform, source), expected, atol=0.1)

    pages = []
    monkeypatch.setattr(pair_report, "write_page", lambda *parts: pages.append(parts))
    pair_report.write_pair_report(tmp_path / "report.html", *paths, result)
    assert np.nanmedian(np.abs(pages[0][4][0][0].distances)) < 0.01


def test_a_given_scale_replaces_the_stated_one(pair):
    paths, source, expected = pair
    result = foldreg.register(*paths, source_scale=SURVEY_FOOT)
    assert_allclose(apply_transform(result.transform, source), expected, atol=0.1)


def test_align_uses_each_scans_units(pair):
    paths, source, expected = pair
    assert_allclose(apply_transform(foldreg.align(paths[::-1]).poses[1], source), expected, atol=0.1)


def test_keypoints_are_in_the_files_own_coordinates(pair):
    paths, source, _ = pair
    found = foldreg.describe(paths[0]).points
    assert_allclose([found.min(axis=0), found.max(axis=0)], [source.min(axis=0), source.max(axis=0)], atol=0.6)


def test_degrees_keep_their_step_and_are_not_registered(tmp_path):
    points = np.random.default_rng(0).uniform((8, 47, 0), (8.01, 47.01, 500), (100, 3)).round(8)
    assert io.write(tmp_path / "a.las", Cloud(points, crs=keys({1024: 2, 2048: 4326}))) == []
    assert io.write(tmp_path / "b.las", tmp_path / "a.las") == []
    assert_allclose(laspy.read(tmp_path / "b.las").xyz[:, :2], points[:, :2], rtol=0, atol=1e-10)
    with pytest.raises(foldreg.InputError, match=r"b\.las: .*degrees.*project it"):
        foldreg.register(tmp_path / "b.las", points)


@pytest.mark.parametrize("suffix", [".las", ".laz", ".ply", ".e57"])
@pytest.mark.parametrize("chunk_rows", [70, 1000])
def test_withheld_points_are_left_out_of_the_fit(tmp_path, monkeypatch, suffix, chunk_rows):
    monkeypatch.setattr(streams, "CHUNK_ROWS", chunk_rows)
    points, withheld = np.random.default_rng(0).uniform(0, 10, (300, 3)).round(3), np.arange(300) % 3 == 1
    io.write(tmp_path / f"a{suffix}", Cloud(points, {"withheld": withheld}))
    scan = prepare(tmp_path / f"a{suffix}", "source")
    assert scan.invalid == 100
    assert_allclose(np.sort(scan.points + scan.centre, axis=0), np.sort(points[~withheld], axis=0), atol=1e-9)


def test_descriptors_are_not_taken_for_a_scan(tmp_path, example):
    from foldreg.cli.describe import describe

    describe(example.folder / "source.ply", tmp_path / "a.npz")
    with pytest.raises(foldreg.InputError, match=r"a\.npz: holds descriptors"):
        foldreg.register(tmp_path / "a.npz", example.target)
    assert "features" in io.read(tmp_path / "a.npz").attributes
