import numpy as np
import pytest

import foldreg
from foldreg.geometry.resolution import mesh_resolution
from foldreg.io.grids import range_grid

SQUARES = np.array([(x, y, 1) for y in range(5) for x in range(6)], float)


def read_grid(path, cells, rows=2):
    header = f"""ply
format ascii 1.0
obj_info num_cols 2
obj_info num_rows {rows}
element vertex 3
property float x
property float y
property float z
element range_grid {len(cells)}
property list uchar int vertex_indices
end_header"""
    path.write_text("\n".join([header, "0 0 1", "1 0 1", "1 1 1", *cells, ""]))
    return range_grid(foldreg.read(path))


def test_a_ply_grid_starts_at_the_top(tmp_path):
    assert read_grid(tmp_path / "a.ply", ["1 0", "1 1", "0", "1 2"]).tolist() == [[-1, 2], [0, 1]]
    assert read_grid(tmp_path / "b.ply", ["1 0", "1 1"], rows=1).tolist() == [[0, 1]]


@pytest.mark.parametrize("cells", [["1 0", "1 1", "0"], ["1 0", "1 1", "0", "1 3"]])
def test_a_damaged_grid_is_not_used(tmp_path, cells):
    assert read_grid(tmp_path / "a.ply", cells) is None


def test_an_organised_pcd_has_gaps_at_invalid_returns(tmp_path):
    header = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 2\nHEIGHT 2\nPOINTS 4\nDATA ascii\n"
    (tmp_path / "a.pcd").write_text(header + "1 1 1\nnan nan nan\n0 0 0\n2 2 1\n")
    assert range_grid(foldreg.read(tmp_path / "a.pcd")).tolist() == [[0, -1], [-1, 3]]
    assert range_grid(foldreg.Cloud(SQUARES)) is None


def test_faces_come_first_and_a_shared_edge_counts_twice():
    points, faces = np.array([[0.0, 0, 0], [3, 0, 0], [0, 4, 0], [3, 4, 0]]), np.array([[0, 1, 2], [1, 3, 2]])
    assert mesh_resolution(points, faces, np.array([[0, 1], [2, 3]])) == (4.0, "faces")


def test_a_grid_is_not_measured_across_a_jump():
    points = SQUARES + (SQUARES[:, :1] > 2) * [0, 0, 50]
    assert mesh_resolution(points, None, np.arange(30).reshape(5, 6)) == (pytest.approx((2 + 2**0.5) / 3), "range grid")


def test_the_estimate_ignores_repeats_invalid_rows_and_offsets():
    points = np.vstack([SQUARES, SQUARES, [[np.nan] * 3]]) * 0.01 + 5e6
    assert mesh_resolution(points) == (pytest.approx(0.015), "estimate")
    assert mesh_resolution(points[:1]) == (0.0, "estimate")
