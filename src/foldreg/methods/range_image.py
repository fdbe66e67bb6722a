"""A view as an image of positions and normals, and its Gaussian smoothing."""

from typing import NamedTuple

import numpy as np

from foldreg.geometry.compiled import kernel
from foldreg.geometry.neighbours import nearest
from foldreg.methods.facing import directions
from foldreg.methods.view import View

_PROJECTED_PITCH = 1.0
_MOST_PIXELS = 1500  # a side
_REACH = 2.0  # of the Gaussian, in sigmas


class RangeImage(NamedTuple):
    pixels: np.ndarray  # (rows, columns, 6) float32: position and normal
    valid: np.ndarray  # (rows, columns)
    pitch: float  # the usual distance between neighbouring pixels' points

    def coarser(self, pitch: float) -> RangeImage:
        """Every nth row and column, as far apart as `pitch` allows."""
        step = max(int(pitch / self.pitch), 1)
        return RangeImage(self.pixels[::step, ::step].copy(), self.valid[::step, ::step].copy(), self.pitch * step)

    def smoothed(self, sigma: float) -> RangeImage:
        """The grid gives the neighbours, but their weights go by distance in space, so no jump in depth is blurred."""
        pixels = np.zeros_like(self.pixels)
        _smooth(self.pixels, self.valid, np.float32(sigma), int(np.ceil(_REACH * sigma / self.pitch)), pixels)
        return self._replace(pixels=pixels)


def range_image(view: View, pitch: float) -> RangeImage:
    """The view's own grid, subsampled to about `pitch`, or else its projection."""
    points, grid = view.measured, view.grid
    own_pitch = 0.0 if grid is None else _usual_step(points, grid)
    if grid is None or not own_pitch:
        points, (grid, own_pitch) = view.points, _project(view)
    step = max(round(pitch / own_pitch), 1)
    grid = grid[::step, ::step]
    valid, pixels = grid >= 0, np.zeros((*grid.shape, 6), np.float32)
    places = points[grid[valid]]
    pixels[valid] = np.hstack([places, view.normals[nearest(view.tree, places, 1)[:, 0]]])
    return RangeImage(pixels, valid, own_pitch * step)


def _usual_step(points: np.ndarray, grid: np.ndarray) -> float:
    """The lower quartile, as on surfaces that face the sensor. It is 0 if no two neighbours were measured."""
    both = (grid[:, :-1] >= 0) & (grid[:, 1:] >= 0)
    steps = np.linalg.norm(points[grid[:, :-1][both]] - points[grid[:, 1:][both]], axis=1)
    return float(np.quantile(steps, 0.25)) if len(steps) else 0.0


def _project(view: View) -> tuple[np.ndarray, float]:
    """A grid of indices and its pitch: the nearest point in each pixel, along the direction that the most face."""
    candidates = directions(400)
    cosines = view.normals[:: 1 + len(view.normals) // 2000] @ candidates.T
    towards = candidates[np.log(cosines.clip(0) + 0.1).sum(axis=0).argmax()]
    across = view.points @ np.linalg.svd(towards[None])[2][1:].T
    across -= across.min(axis=0)
    pitch = max(_PROJECTED_PITCH, float(across.max()) / _MOST_PIXELS)
    cells = (across / pitch).astype(np.int64)
    grid, far_to_near = np.full(cells.max(axis=0) + 1, -1), np.argsort(view.points @ towards, kind="stable")
    np.maximum.at(grid, tuple(cells[far_to_near].T), np.arange(len(cells)))
    return np.where(grid >= 0, far_to_near[grid], -1), pitch


@kernel
def _smooth(pixels: np.ndarray, valid: np.ndarray, sigma: np.float32, window: int, smooth: np.ndarray) -> None:
    rows, columns = valid.shape
    for row in range(rows):
        for column in range(columns):
            if not valid[row, column]:
                continue
            x, y, z = pixels[row, column, 0], pixels[row, column, 1], pixels[row, column, 2]
            total = np.float32(0)
            for i in range(max(row - window, 0), min(row + window + 1, rows)):
                for j in range(max(column - window, 0), min(column + window + 1, columns)):
                    dx, dy, dz = pixels[i, j, 0] - x, pixels[i, j, 1] - y, pixels[i, j, 2] - z
                    squared = (dx * dx + dy * dy + dz * dz) / (sigma * sigma)
                    if valid[i, j] and squared < _REACH**2:
                        weight = np.exp(np.float32(-0.5) * squared)
                        total += weight
                        for channel in range(6):
                            smooth[row, column, channel] += weight * pixels[i, j, channel]
            for channel in range(6):
                smooth[row, column, channel] /= total
