"""A moved splat looks the same from the moved viewpoint."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from foldreg import io
from foldreg.cloud import Cloud
from foldreg.geometry.transforms import random_motion, unit


def splats(harmonics=15, sizes=3):
    rng = np.random.default_rng(0)
    counts = {"f_dc": 3, "f_rest": 3 * harmonics, "scale": sizes, "rot": 4}
    names = ["opacity", *(f"{name}_{index}" for name, count in counts.items() for index in range(count))]
    return Cloud(rng.normal(size=(20, 3)), {name: rng.normal(size=20).astype(np.float32) for name in names})


def group(cloud, prefix):
    return np.column_stack([column for name, column in cloud.attributes.items() if name.startswith(prefix)])


def covariances(cloud):
    sizes = np.exp(group(cloud, "scale_"))
    axes = Rotation.from_quat(group(cloud, "rot_"), scalar_first=True).as_matrix()[:, :, : sizes.shape[1]]
    return axes * sizes[:, None] ** 2 @ axes.mT


def colours(cloud, direction):
    """With the polynomials that splat renderers use."""
    x, y, z = direction
    xx, yy, zz = direction**2
    basis = [
        *0.4886025119 * np.array([-y, z, -x]),
        *[1.0925484306 * x * y, -1.0925484306 * y * z, 0.3153915653 * (2 * zz - xx - yy)],
        *[-1.0925484306 * x * z, 0.5462742153 * (xx - yy)],
        *[-0.5900435899 * y * (3 * xx - yy), 2.8906114426 * x * y * z, -0.4570457995 * y * (4 * zz - xx - yy)],
        *[0.3731763326 * z * (2 * zz - 3 * xx - 3 * yy), -0.4570457995 * x * (4 * zz - xx - yy)],
        *[1.4453057213 * z * (xx - yy), -0.5900435899 * x * (xx - 3 * yy)],
    ]
    coefficients = group(cloud, "f_rest_").reshape(len(cloud), 3, -1)
    return coefficients @ basis[: coefficients.shape[2]]


@pytest.mark.parametrize("sizes", [2, 3])
@pytest.mark.parametrize("scale", [(1, 1, 1), (2.5, 2.5, 2.5), (1, 1, 0.3048)])
def test_the_ellipsoids_move(sizes, scale):
    cloud, transform = splats(0, sizes), random_motion(np.random.default_rng(1), 5) @ np.diag([*scale, 1])
    linear = transform[:3, :3]
    assert_allclose(covariances(io.move(cloud, transform)), linear @ covariances(cloud) @ linear.T, atol=2e-4)


@pytest.mark.parametrize("harmonics", [3, 8, 15])
def test_the_colours_rotate_through_a_file(tmp_path, harmonics):
    cloud, motion = splats(harmonics), random_motion(np.random.default_rng(1), 5)
    assert io.write(tmp_path / "a.ply", io.move(cloud, motion @ np.diag([3, 3, 3, 1]))) == []
    moved = io.read(tmp_path / "a.ply")
    for direction in unit(np.random.default_rng(2).normal(size=(5, 3))):
        assert_allclose(colours(moved, motion[:3, :3] @ direction), colours(cloud, direction), atol=1e-5)
    assert [(name, column.dtype) for name, column in moved.attributes.items()] == [(n, "f4") for n in cloud.attributes]
    assert_array_equal(group(moved, ("opacity", "f_dc")), group(cloud, ("opacity", "f_dc")))
