"""Depth frames, and the camera that took them."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foldreg.errors import InputError
from foldreg.io.damage import check_is_text, existing_file, named

_GIVEN = "as given"
_KINECT_IMAGE = (480, 640)
_LARGEST_TEXT = 2**28


class Frame(NamedTuple):
    image: Path
    world_from_camera: np.ndarray | None  # None where the frame has no valid pose


@dataclass(frozen=True)
class Camera:
    """A pinhole, in pixels. `origin` says where the numbers came from."""

    fx: float
    fy: float
    cx: float
    cy: float
    origin: str
    assumed: bool = False  # Then they are a Kinect's, and hold only for its images.

    def check_fits(self, shape: tuple[int, ...]) -> None:
        """Refuse an image that another camera took, or that was resized."""
        height, width = shape
        centred = abs(self.cx / width - 0.5) < 0.15 and abs(self.cy / height - 0.5) < 0.15
        if not (shape == _KINECT_IMAGE if self.assumed else centred or self.origin == _GIVEN):
            size = f"{width} x {height} pixels"
            raise InputError(f"is {size}, which does not fit the intrinsics {self.origin}; pass --intrinsics")


@dataclass(frozen=True)
class Recording:
    """One run of the camera. A depth image's values are in `1 / depth_scale` metres."""

    folder: Path
    frames: list[Frame]
    depth_scale: float
    usual_camera: Camera  # what the layout's publishers give, for when no file says


def read_text(path: Path) -> str:
    if existing_file(path).stat().st_size > _LARGEST_TEXT:
        raise InputError("is too large to be a list of frames or poses")
    text = path.read_text("utf-8-sig", "replace")
    check_is_text(text)
    return text


def number_rows(text: str) -> list[tuple[int, str]]:
    """The lines that start with a number, without comments, and their line numbers."""
    lines = (line.partition("#")[0].strip(' \t,;"[]\x1a') for line in text.splitlines())
    return [(number, line) for number, line in enumerate(lines, 1) if re.match(r"[-+.]?\d", line)]


def split_cells(line: str, most: int = 0) -> list[str]:
    return re.split(r'[\s,;"\[\]]+', line, maxsplit=most)


def given_camera(intrinsics: Any) -> Camera:
    """A camera from a file, a 3x3 matrix, or fx, fy, cx and cy as numbers or as one string."""
    if isinstance(intrinsics, str) and re.fullmatch(r"[-+\d\s.,;e\[\]]*", intrinsics):
        intrinsics = split_cells(intrinsics.strip(" []"))
    if isinstance(intrinsics, str | Path):
        return read_camera(Path(intrinsics), _GIVEN)
    with named("intrinsics"):
        return _camera(intrinsics, _GIVEN)


def read_camera(path: Path, origin: str) -> Camera:
    with named(path):
        return _camera([cell for _, line in number_rows(read_text(path)) for cell in split_cells(line)], origin)


def _camera(values: Any, origin: str) -> Camera:
    problem = InputError("must be a 3x3 camera matrix, or fx, fy, cx and cy, with positive focal lengths")
    try:
        numbers = np.array(values, float).ravel()
    except TypeError, ValueError:
        raise problem from None
    if side := {9: 3, 16: 4}.get(len(numbers)):
        matrix = numbers.reshape(side, side)
        if matrix[2, :3].tolist() != [0, 0, 1]:
            raise problem
        numbers = matrix[[0, 1, 0, 1], [0, 1, 2, 2]]
    if len(numbers) != 4 or not np.isfinite(numbers).all() or numbers[:2].min() <= 0:
        raise problem
    fx, fy, cx, cy = numbers.tolist()
    return Camera(fx, fy, cx, cy, origin)
