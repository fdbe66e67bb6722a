"""A truncated signed distance volume, by Open3D."""

import math
from contextlib import AbstractContextManager
from pathlib import Path
from types import ModuleType

import numpy as np

from foldreg.errors import InputError, require_extra
from foldreg.fusion.frames import Camera
from foldreg.io.damage import existing_file, named

TRUNCATION = 5.0  # voxels, as in 3DMatch
_BLOCK = 8  # voxels a side
_MOST_BLOCKS = 500_000  # 2 GB, and twice that while the table grows
_PIXELS_A_PROBE = 4  # Open3D looks for blocks behind one pixel in this many
_MOST_ENLARGEMENT = 8
_NO_RETURN = 65535
_FRAMES_TO_CONFIRM = 10  # From this many on, what only one frame saw is taken for noise.


def read_depth(path: Path, camera: Camera, depth_scale: float, max_depth: float) -> np.ndarray:
    """A 16-bit image as float32 metres, with 0 where it has no depth in reach."""
    open3d = require_extra("open3d", "fusion")
    with named(path), _quiet(open3d):
        image = open3d.t.io.read_image(str(existing_file(path)))  # The older reader hides damage.
        if image.is_empty():
            raise InputError("is damaged, or is not a PNG image")
        values = image.as_tensor().numpy()[..., 0]
        if values.dtype != np.uint16 or image.channels != 1:
            raise InputError("is not a depth image: it must have one channel of 16 bits")
        camera.check_fits(values.shape)
        depth = (values / depth_scale).astype(np.float32)
        depth[(values == _NO_RETURN) | (depth > max_depth)] = 0
        if not depth[::_PIXELS_A_PROBE, ::_PIXELS_A_PROBE].any():
            raise InputError(f"has no depth within {max_depth:g} m, at {depth_scale:g} to the metre")
    return depth


def _quiet(open3d: ModuleType) -> AbstractContextManager[None]:
    return open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error)


class Volume:
    """Averages depth images into one surface."""

    def __init__(self, camera: Camera, voxel_size: float) -> None:
        self._open3d = require_extra("open3d", "fusion")
        self._camera, self._voxel_size, self._frames = camera, voxel_size, 0
        single = self._open3d.core.float32
        self._grid = self._open3d.t.geometry.VoxelBlockGrid(
            ("tsdf", "weight"), (single, single), (1, 1), voxel_size, _BLOCK, block_count=20_000
        )

    def add(self, depth: np.ndarray, camera_from_volume: np.ndarray) -> None:
        """Take in an image from `read_depth`."""
        tensor, image = self._open3d.core.Tensor, self._open3d.t.geometry.Image
        camera, farthest = self._camera, float(depth.max())
        # Open3D puts a pixel's corner, not its middle, at whole coordinates.
        pinhole = np.array([[camera.fx, 0, camera.cx + 0.5], [0, camera.fy, camera.cy + 0.5], [0, 0, 1]])
        # Blocks would fall between the probes of a coarse image, and leave holes.
        pixel = farthest / min(camera.fx, camera.fy)
        times = math.ceil(1.5 * _PIXELS_A_PROBE * pixel / (_BLOCK * self._voxel_size))
        if times > _MOST_ENLARGEMENT:
            raise InputError(f"voxel_size: {self._voxel_size:g} m is far finer than a pixel, which spans {pixel:.2g} m")
        view = (
            image(tensor(depth.repeat(times, axis=0).repeat(times, axis=1))),
            tensor(pinhole * [[times], [times], [1]]),
            tensor(camera_from_volume),
        )
        limits = {"depth_scale": 1.0, "depth_max": 1.01 * farthest, "trunc_voxel_multiplier": TRUNCATION}
        blocks = self._grid.compute_unique_block_coordinates(*view, **limits)
        if self._grid.hashmap().size() + len(blocks) > _MOST_BLOCKS:
            raise InputError(
                f"a fragment has too much surface for voxels of {self._voxel_size:g} m: "
                "use larger voxels or fewer frames, and check that the poses are in metres"
            )
        self._grid.integrate(blocks, *view, **limits)
        self._frames += 1

    def surface(self) -> np.ndarray:
        """The (N, 3) float32 points where the distance changes sign, in an order that threads do not affect."""
        try:
            with _quiet(self._open3d):
                cloud = self._grid.extract_point_cloud(weight_threshold=float(self._frames >= _FRAMES_TO_CONFIRM))
        except RuntimeError as error:
            if "has shape {0}" not in str(error):  # how Open3D says that there is no surface
                raise
            return np.empty((0, 3), np.float32)
        points = cloud.point.positions.numpy()
        return points[np.lexsort(points.T)]
