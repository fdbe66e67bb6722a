"""Public test files of PDAL, rlas and MMDetection3D."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from foldreg import io


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("1.0_0.las", 1, (470692.44, 4602888.9, 16)),
        ("simple-laszip-compressor-version-1.2r0.laz", 1065, (637012.24, 849028.31, 431.66)),
        ("1.2-with-color.ptx", 1065, (637012.24, 849028.31, 431.66)),
        ("no-color.ptx", 15, (637012.24, 849028.31, 431.66)),
        ("multiple-and-transform.ptx", 8, (637012.24, 849028.31, 431.66)),
        ("complex-transform.ptx", 12, (-3.034408, -3.173781, -1.823750)),
        ("utm17_space.pcd", 10, (289814.15, 4320978.61, 170.76)),
        ("nuscenes_sweep.pcd.bin", 400, (-3.0878468, -0.3688294, -1.8496423)),
        ("s3dis_Area_1_office_2.bin", 100, (0.151, 0.535, 2.473)),
        ("waymo_0000000.bin", 800, (-19.1726074, -0.0654297, 2.9200134)),
    ],
)
def test_the_count_and_the_first_valid_point(shared_data, name, count, first):
    points = io.read(shared_data / "files" / name).points
    assert len(points) == count
    assert_allclose(points[np.isfinite(points).all(axis=1)][0], first, rtol=0, atol=1e-5)
