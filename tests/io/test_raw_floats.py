from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from foldreg import io
from foldreg.cli.files import columns_for
from foldreg.errors import InputError

rng = np.random.default_rng(0)
POINTS = rng.uniform(1, 50, (840, 3)).astype("<f4")  # The count suits any width, and no sign gives the layout away.
REST = {
    "": np.empty((840, 0)),
    "intensity": rng.integers(0, 255, (840, 1)),
    "intensity,ring": np.column_stack([rng.integers(0, 255, 840), np.arange(840) % 32]),
    "red,green,blue": rng.integers(60, 255, (840, 3)),
    "pad,intensity,a,b,c": np.column_stack([np.ones(840), rng.random(840), np.zeros((840, 3))]),
}


def save(path, rest):
    np.column_stack([POINTS, REST[rest]]).astype("<f4").tofile(path)
    return path


@pytest.mark.parametrize("rest", sorted(REST.keys() - {"intensity"}))
def test_other_widths_than_kittis_must_be_named(tmp_path, rest):
    with pytest.raises(InputError, match="--columns"):
        io.read(save(tmp_path / "a.bin", rest))
    cloud = io.read(tmp_path / "a.bin", f"x,y,z,{rest}".strip(","))
    assert_array_equal(cloud.points, POINTS)
    assert io.write(tmp_path / "b.bin", cloud) == []
    assert (tmp_path / "b.bin").read_bytes() == (tmp_path / "a.bin").read_bytes()


@pytest.mark.parametrize(
    ("name", "rest"),
    [
        ("000000.bin", "intensity"),
        ("sweep.pcd.bin", "intensity,ring"),
        ("ScanNet_0.bin", "red,green,blue"),
        ("waymo as kitti.bin", "intensity"),
    ],
)
def test_the_name_gives_the_layout_where_the_values_agree(tmp_path, name, rest):
    cloud = io.read(save(tmp_path / name, rest))
    assert_array_equal(cloud.points, POINTS)
    assert ",".join(cloud.attributes) == rest
    assert_array_equal(np.column_stack(list(cloud.attributes.values())), REST[rest])


def test_a_few_points_with_reflectances_are_kittis(saved):
    assert_array_equal(io.read(saved("a.bin", np.float32([[9, 5, 6, 0.25]] * 6).tobytes())).points, [[9, 5, 6]] * 6)


def test_too_few_names_and_doubles_are_refused(tmp_path):
    with pytest.raises(InputError, match="seem to hold 4 values, not 3"):
        io.read(save(tmp_path / "a.bin", "intensity"), "x,y,z")
    rng.uniform(1, 50, (840, 3)).tofile(tmp_path / "b.bin")
    with pytest.raises(InputError, match=r"b\.bin: "):
        io.read(tmp_path / "b.bin", "x,y,z")


def test_a_tables_column_names_are_not_forced_on_a_sweep():
    assert columns_for([Path("a.csv"), Path("b.bin")], "id,x,y,z") == ["id,x,y,z", None]
    assert columns_for([Path("a.ply"), Path("b.bin")], "x,y,z") == [None, "x,y,z"]
