import numpy as np
import pytest
from numpy.testing import assert_allclose

from foldreg import io
from foldreg.errors import InputError
from foldreg.io import streams
from foldreg.io.stations import with_stations

LEVEL = "1\n2\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n1 2 3 0.5\n4 5 6 0.25\n"
# A quarter turn about z, at (100, 200, 5).
ROTATED = (
    "2\n2\n100 200 5\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n100 200 5 1\n"
    "1 0 0 1 10 20 30\n0 0 0 0.5 0 0 0\n0 2 0 0 1 2 3\n0 0 3 0.75 255 0 0\n"
)
PLACED = [[1, 2, 3], [4, 5, 6], [100, 201, 5], [np.nan] * 3, [98, 200, 5], [100, 200, 8]]


@pytest.mark.parametrize("chunk_rows", [3, 100])
def test_scans_are_placed_by_their_poses_and_keep_them_in_e57(saved, tmp_path, monkeypatch, chunk_rows):
    monkeypatch.setattr(streams, "CHUNK_ROWS", chunk_rows)
    path = saved("a.PTX", (LEVEL + "\n" + ROTATED).replace("\n", "\r\n"))
    assert io.write(tmp_path / "b.e57", path) == []
    for cloud in (io.read(path), io.read(tmp_path / "b.e57")):
        assert_allclose(cloud.points, PLACED, atol=1e-12)
        assert_allclose(cloud.scan_poses[1, :3], [[0, -1, 0, 100], [1, 0, 0, 200], [0, 0, 1, 5]], atol=1e-12)
        assert cloud.colours[1:3].tolist() == [[0, 0, 0], [10, 20, 30]]
        assert {name: cloud.attributes[name].tolist() for name in ("intensity", "scan", "columnIndex", "rowIndex")} == {
            "intensity": [0.5, 0.25, 1, 0.5, 0, 0.75],
            "scan": [0, 0, 1, 1, 1, 1],
            "columnIndex": [0, 0, 0, 0, 1, 1],
            "rowIndex": [0, 1, 0, 1, 0, 1],
        }


def test_each_station_is_read_by_a_path_of_its_own(saved):
    path = saved("a.ptx", "\ufeff" + LEVEL + ROTATED)
    stations = with_stations([path])
    assert [station.name for station in stations] == ["a.ptx@0", "a.ptx@1"]
    assert_allclose(io.read(stations[0]).points, PLACED[:2])
    assert_allclose(io.read(stations[1]).points, PLACED[2:], atol=1e-12)
    assert io.read(stations[1]).scan_poses[:, :3, 3].tolist() == [[100, 200, 5]]
    with pytest.raises(InputError, match="from @0 to @1"):
        io.read(f"{path}@2")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ROTATED[:-19], "claims 4 points, but it holds only 3"),
        (ROTATED[:-4], "damaged"),
        (LEVEL + "7 8 9 0.5\n", "fewer than ten lines"),
        ("1 2 3\n" * 20, "damaged"),
    ],
)
def test_refusals(saved, content, cause):
    with pytest.raises(InputError, match=rf"a\.ptx: .*{cause}"):
        io.read(saved("a.ptx", content))
