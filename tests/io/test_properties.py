"""Whatever is written comes back, and a broken file gives the right points or an InputError."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from foldreg import io
from foldreg.cloud import Cloud
from foldreg.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

COUNTED = [".ply", ".pcd", ".las", ".laz", ".e57", ".stl", ".npy", ".npz"]
UNCOUNTED = [".xyz", ".csv", ".pts", ".obj", ".bin"]
ALL = COUNTED + UNCOUNTED


@pytest.mark.parametrize("suffix", [suffix for suffix in ALL if suffix not in (".stl", ".bin")])
@settings(max_examples=20, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    seed=st.integers(0, 1000),
    count=st.integers(1, 50),
    size=st.sampled_from([1e-3, 1, 1e4]),
    offset=st.sampled_from([0, -300, 5e6]),
    dtype=st.sampled_from(["u1", "i2", "u4", "i8", "f4", "f8", "?"]),
    invalid=st.booleans(),
)
def test_round_trip(tmp_path, suffix, seed, count, size, offset, dtype, invalid):
    rng = np.random.default_rng(seed)
    points, values = rng.normal(offset, size, (count, 3)), rng.uniform(0, 200, count).astype(dtype)
    points[3::4] = np.nan if invalid and suffix not in (".las", ".laz") else offset
    lost = io.write(
        tmp_path / f"a{suffix}", Cloud(points, {} if suffix == ".npy" else {"value": values}), overwrite=True
    )
    cloud = io.read(tmp_path / f"a{suffix}")
    assert_allclose(cloud.points, points, rtol=0, atol=min(5e-4, size * 1e-3))
    if not lost and suffix != ".npy":
        assert_array_equal(cloud.attributes["value"].astype(dtype), values)


@pytest.fixture(params=ALL)
def whole(request, tmp_path, scan):
    """The extension, bytes and points of a sound file."""
    path = tmp_path / f"whole{request.param}"
    io.write(path, replace(scan, attributes={"intensity": scan.attributes["intensity"]}))
    return request.param, path.read_bytes(), io.read(path).points


def test_a_cut_file_is_refused_or_gives_its_first_points(saved, whole):
    suffix, content, points = whole
    for length in [0, 1, len(content) - 1, *np.random.default_rng(0).integers(2, len(content), 80)]:
        try:
            found = io.read(saved(f"cut{suffix}", content[:length])).points
        except InputError as error:
            assert f"cut{suffix}: " in str(error)
            assert "\n" not in str(error)
        else:
            # With no count, a file cut between rows or in its last number is a sound, shorter file.
            assert suffix in UNCOUNTED
            assert_array_equal(found[:-1], points[: len(found) - 1])


def test_a_corrupted_file_is_refused_or_differs_in_one_point(saved, whole, caplog):
    suffix, content, points = whole
    rng = np.random.default_rng(0)
    for place in [*rng.integers(0, 400, 100), *rng.integers(0, len(content), 100)]:
        caplog.clear()
        changed = bytearray(content)
        changed[place] = rng.integers(256)
        with contextlib.suppress(InputError):
            found = io.read(saved(f"corrupt{suffix}", bytes(changed))).points
            if suffix in (".las", ".laz") and 131 <= place < 179:
                continue  # Another scale or offset makes another sound file.
            if suffix == ".laz" and found.shape == points.shape and np.abs(found).max() < 1.2 * np.abs(points).max():
                continue  # LAZ has no checksum: damage that stays within the header's bounds cannot be seen.
            if suffix == ".laz" and "outside the bounds" in caplog.text and np.ptp(found - points, axis=0).max() < 1e-9:
                continue  # The first point is stored as it is, and moves all the others: that looks like stale bounds.
            wrong = set(map(bytes, found)) - set(map(bytes, points))
            assert len(wrong) <= (0 if suffix in (".e57", ".npz") else 1), place
            assert len(points) - len(found) in ((0, 1, 2) if suffix in UNCOUNTED else (0,)), place


@pytest.mark.parametrize("suffix", [*ALL, ".ptx", ".off", ".glb", ".bag", ".mcap", ".db3"])
@pytest.mark.parametrize(
    "content",
    [b"", b" \n", b"<html>Not found</html>\n" * 16, np.random.default_rng(0).bytes(4096)],
    ids=["empty", "blank", "html", "noise"],
)
def test_other_content_is_refused(saved, suffix, content):
    with pytest.raises(InputError, match=rf"a\{suffix}: "):
        io.read(saved(f"a{suffix}", content))


@pytest.mark.parametrize(
    ("name", "cause"), [("none.ply", "no such file"), (".", "is a folder"), ("a.doc", "use one of .ply")]
)
def test_bad_paths(tmp_path, saved, name, cause):
    saved("a.doc", "words")
    with pytest.raises(InputError, match=cause):
        io.read(tmp_path / name)
