"""Drawing a scan as shaded dots, from a direction in which it shows well."""

from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.spatial import KDTree

from foldreg.errors import InputError

UP_AXES = {f"{sign}{name}": np.eye(3)[axis] * int(f"{sign}1") for sign in ("", "-") for axis, name in enumerate("xyz")}
GREY = np.array([0.93, 0.93, 0.93])
_LIGHT = np.array([-0.3, 0.45, 0.84])
_STEEPEST = 0.65  # the sine of the highest view from which walls still show


class Dots(NamedTuple):
    """Points and unit normals, each (N, 3). They are drawn with x to the right, y up and z towards the eye."""

    points: np.ndarray
    normals: np.ndarray

    def rotated(self, rotation: np.ndarray) -> Dots:
        return Dots(self.points @ rotation.T, self.normals @ rotation.T)


def best_view(dots: Dots, up: str | None = None) -> np.ndarray:
    """The rotation that shows the side which most normals face: with the axis `up` upright, or else at its widest."""
    if up is not None and up not in UP_AXES:
        raise InputError(f"up: must be one of {', '.join(UP_AXES)}, not {up!r}")
    towards = dots.normals.mean(axis=0) + np.array([1e-3, 2e-3, 3e-3])  # a closed surface faces no way
    towards /= np.linalg.norm(towards)
    if up is None:
        flat = dots.points - np.outer(dots.points @ towards, towards)
        right = np.linalg.eigh(np.cov(flat.T)).eigenvectors[:, -1]
    else:
        right = np.cross(UP_AXES[up], towards)
        right /= np.linalg.norm(right)
        rise = np.clip(towards @ UP_AXES[up], -_STEEPEST, _STEEPEST)
        towards = rise * UP_AXES[up] + np.sqrt(1 - rise**2) * np.cross(right, UP_AXES[up])
    return np.array([right, np.cross(towards, right), towards])


def draw_dots(axes: Any, dots: Dots, colours: np.ndarray, pixels: int = 1000) -> None:
    """Paint opaque discs from back to front, as one image about `pixels` wide, at the points' own x and y."""
    gaps = KDTree(dots.points).query(dots.points[:: 1 + len(dots.points) // 2000], k=[4])[0]
    low, size = dots.points[:, :2].min(axis=0), np.ptp(dots.points[:, :2], axis=0)
    pixel = size.max() / pixels
    radius = np.clip(0.72 * np.median(gaps) / pixel, 1.0, 8.0)
    margin = int(radius)
    disc = np.argwhere(np.hypot(*np.ogrid[-margin : margin + 1, -margin : margin + 1]) <= radius)
    places = np.rint((dots.points[:, :2] - low) / pixel).astype(int)[:, ::-1]
    order = np.argsort(dots.points[:, 2])
    rows, columns = (places[order, None] + disc).reshape(-1, 2).T
    front = np.full((rows.max() + 1, columns.max() + 1), -1)
    np.maximum.at(front, (rows, columns), np.repeat(np.arange(len(order)), len(disc)))
    lit = colours * (0.55 + 0.45 * np.abs(dots.normals @ _LIGHT))[:, None]
    image = np.vstack([lit[order].clip(0, 1), np.ones(3)])[front]
    # What lies just behind something nearer is darkened, which draws the outlines.
    depths = np.append(dots.points[order, 2], np.inf)[front]
    behind = np.subtract(maximum_filter(np.where(front < 0, -np.inf, depths), 2 * margin + 1), depths)
    image *= np.interp(behind / (radius * pixel), (4, 16), (1, 0.7))[..., None]
    left, bottom = low - (margin + 0.5) * pixel
    right, top = left + front.shape[1] * pixel, bottom + front.shape[0] * pixel
    axes.imshow(image, origin="lower", extent=(left, right, bottom, top))
    axes.set_axis_off()
