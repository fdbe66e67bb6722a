"""Working in chunks gives what working on the whole cloud gives, in memory that does not grow with the file."""

import os
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

from foldreg import io
from foldreg.cli import app
from foldreg.cloud import COLOUR, Cloud
from foldreg.errors import InputError
from foldreg.geometry import cleaning
from foldreg.geometry.transforms import random_motion
from foldreg.io import streams
from foldreg.scan import prepare

STREAMED = [".ply", ".pcd", ".las", ".laz", ".e57", ".bin"]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_ROWS", 700)
    monkeypatch.setattr(cleaning, "MOST_SAMPLED", 1000)


def points(count):
    return np.random.default_rng(0).uniform(-20, 20, (count, 3)).astype(np.float32).astype(np.float64)


@pytest.mark.parametrize(
    ("suffix", "output"),
    [
        *((suffix, ".ply") for suffix in STREAMED),
        (".laz", ".laz"),
        *((".ply", output) for output in (".pcd", ".las", ".e57", ".pts", ".csv", ".npz")),
    ],
)
def test_chunks_are_written_as_the_whole_is(tmp_path, scan, suffix, output):
    attributes = {name: np.resize(column, 2000) for name, column in scan.attributes.items()}
    io.write(tmp_path / f"a{suffix}", Cloud(points(2000), attributes))
    stream, motion = io.open_stream(tmp_path / f"a{suffix}"), random_motion(np.random.default_rng(1), 5e6)
    assert [len(chunk) for chunk in stream.chunks()] == [700, 700, 600]
    lost = io.write(tmp_path / f"chunks{output}", stream.map(lambda chunk: io.move(chunk, motion)))
    assert lost == io.write(tmp_path / f"whole{output}", io.move(stream.whole(), motion))
    moved = io.read(tmp_path / f"chunks{output}")
    assert_allclose(moved.points, points(2000) @ motion[:3, :3].T + motion[:3, 3], rtol=0, atol=1e-4)
    np.testing.assert_equal(moved.attributes, io.read(tmp_path / f"whole{output}").attributes)


@pytest.mark.parametrize("output", [*STREAMED[:3], ".pts"])
def test_the_header_allows_for_what_only_the_last_chunk_holds(tmp_path, output):
    cloud = Cloud(points(2000), {name: np.ones(2000, np.float32) for name in (*COLOUR, "intensity", "user_data")})
    cloud.points[:700] = np.nan
    cloud.points[-1] = 9000.001, 0, 0
    cloud.attributes["red"][-1], cloud.attributes["intensity"][-1], cloud.attributes["user_data"][-2:] = (
        255,
        -1,
        (1.5, 2),
    )
    io.write(tmp_path / "a.ply", cloud)
    lost = io.write(tmp_path / f"chunks{output}", io.open_stream(tmp_path / "a.ply"))
    assert lost == io.write(tmp_path / f"whole{output}", io.read(tmp_path / "a.ply"))
    assert (tmp_path / f"chunks{output}").read_bytes() == (tmp_path / f"whole{output}").read_bytes()


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".e57", ".bin"])
@pytest.mark.parametrize(
    ("at_origin", "invalid"), [([], 3000), ([8000], 3000), ([5, 8000], 3002), ([5, 6, 8000], 3003)]
)
def test_a_file_and_its_array_give_one_sample_and_an_exact_count(tmp_path, suffix, at_origin, invalid):
    array = points(9000)
    array[1000:2500], array[2500:4000, 1], array[at_origin] = np.nan, np.inf, 0
    io.write(tmp_path / f"a{suffix}", array)
    from_file, from_array = prepare(tmp_path / f"a{suffix}", "source"), prepare(array, "source")
    assert from_file.invalid == from_array.invalid == invalid
    assert 900 < len(from_file.points) < 1100
    assert_array_equal(from_file.points, from_array.points)


@pytest.mark.parametrize("suffix", STREAMED)
def test_memory_stays_far_below_the_size_of_the_points(tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    io.write_matrix("m.txt", random_motion(np.random.default_rng(1), 10))
    for count in (2000, 200_000):  # The first round imports and compiles.
        io.write(f"a{suffix}", points(count), overwrite=True)
        tracemalloc.start()
        prepare(f"a{suffix}", "source")
        result = CliRunner().invoke(app, ["apply", "m.txt", f"a{suffix}", "-o", f"a{suffix}", "--force"])
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert (result.exit_code, len(io.read(f"a{suffix}"))) == (0, count)
    assert peak < count * 24 / 2


@pytest.mark.skipif(not hasattr(os, "sysconf"), reason="needs to know the machine's memory")
@pytest.mark.parametrize("suffix", [".xyz", ".obj", ".stl", ".npy", ".npz", ".ply", ".las"])
def test_what_must_be_whole_and_cannot_fit_is_refused(tmp_path, monkeypatch, suffix):
    io.write(tmp_path / f"a{suffix}", Cloud(points(2100), faces=np.arange(2100).reshape(-1, 3)))
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 10, "SC_PAGE_SIZE": 4096}.get)
    with pytest.raises(InputError, match=rf"a\{suffix}: needs about .* in chunks"):
        io.read(tmp_path / f"a{suffix}")


def test_a_file_that_shrinks_while_in_use_leaves_no_output(tmp_path, saved):
    io.write(tmp_path / "a.ply", points(2000))
    stream = io.open_stream(tmp_path / "a.ply")
    saved("a.ply", (tmp_path / "a.ply").read_bytes()[:-12])
    with pytest.raises(InputError, match=r"a\.ply: is cut short.*only 1,999") as refusal:
        io.write(tmp_path / "b.xyz", stream)
    assert "b.xyz" not in str(refusal.value)
    assert [file.name for file in tmp_path.iterdir()] == ["a.ply"]
