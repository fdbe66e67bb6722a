"""How samples of one scan lie against the other scan, at the sensors' resolution."""

from typing import NamedTuple

import numpy as np

from foldreg.geometry.compiled import kernel
from foldreg.geometry.dense_surface import NO_NORMAL, DenseSurface, Planes
from foldreg.geometry.transforms import apply_transform, scale_of

_LEAST_COSINE = 0.8  # between the normals of a match
_ROUGH_NORMAL = 0.1  # radians


class Residuals(NamedTuple):
    """A row for each sample, in the fixed scan's frame. Only `places` means anything where `is_matched` is false."""

    places: np.ndarray  # (N, 3)
    normals: np.ndarray  # (N, 3)
    heights: np.ndarray  # (N,) from the place to the fixed surface, along the normal
    noise: np.ndarray  # (N,) the standard deviation of the height, from both scans' thickness
    tilts: np.ndarray  # (N,) that of the normal, in radians
    is_over: (
        np.ndarray
    )  # (N,) over or under the fixed surface, not beyond its edge, nor behind it where sides are known
    is_matched: np.ndarray  # (N,) and parallel to it
    nearest: np.ndarray  # (N,) the fixed scan's row, or -1

    def fit(self, tolerance: float | np.ndarray) -> np.ndarray:
        """Whether each sample lies on the fixed surface, within three times the noise and `tolerance` together."""
        return self.is_matched & (self.heights**2 < 9 * (self.noise**2 + tolerance**2))


def measure_residuals(
    pose: np.ndarray,
    samples: Planes,
    moving: DenseSurface,
    fixed: DenseSurface,
    reach: float,
    hints: np.ndarray | None = None,
) -> Residuals:
    """Lay `samples` of `moving` on `fixed`, looking as far as `reach`. `hints` are an earlier call's `nearest`."""
    scale, places = scale_of(pose), apply_transform(pose, samples.points)
    normals = np.einsum("nj,ij->ni", samples.normals, pose[:3, :3] / scale)
    if fixed.triangles:
        is_sure = samples.tilts[:, None] < _ROUGH_NORMAL
        faces = fixed.closest_faces(places, reach, normals * is_sure, _LEAST_COSINE)
        # A mesh is exact at its edges too, so only the noise counts there, not the thickness.
        noise, offsets = scale * np.minimum(samples.thickness, 1.5 * moving.noise), faces.points - places
        heights = np.vecdot(offsets, faces.normals)
        is_over = (faces.tilts < NO_NORMAL) & (np.vecdot(offsets, offsets) < 1.25 * heights**2 + 4 * noise**2)
        normals, tilts, no_rows = faces.normals.copy(), faces.tilts.copy(), np.full(len(places), -1, np.int32)
        return Residuals(places, normals, heights, noise, tilts, is_over, is_over, no_rows)
    nearest = fixed.closest(places, reach, hints)
    found = np.flatnonzero(nearest >= 0)
    numbers, flags = np.zeros((3, len(places))), np.zeros((2, len(places)), np.bool_)
    has_sides = moving.sensor is not None and fixed.sensor is not None
    _compare(
        places, normals, samples.table, scale, found, fixed.planes(nearest[found]).table, has_sides, numbers, flags
    )
    return Residuals(places, normals, numbers[0], numbers[1], numbers[2], flags[0], flags[1], nearest)


@kernel
def _compare(
    places: np.ndarray,
    normals: np.ndarray,
    own: np.ndarray,
    scale: float,
    rows: np.ndarray,
    others: np.ndarray,
    has_sides: bool,
    numbers: np.ndarray,
    flags: np.ndarray,
) -> None:
    """`own` and `others` are tables of Planes. `normals` are replaced by those of the matches."""
    for k in range(len(rows)):
        i = rows[k]
        dx, dy, dz = others[k, 0] - places[i, 0], others[k, 1] - places[i, 1], others[k, 2] - places[i, 2]
        nx, ny, nz, tilt, own_tilt = others[k, 3], others[k, 4], others[k, 5], others[k, 8], own[i, 8]
        mx, my, mz = normals[i, 0], normals[i, 1], normals[i, 2]
        cosine, radius = nx * mx + ny * my + nz * mz, others[k, 7]
        is_parallel = (cosine if has_sides else abs(cosine)) > _LEAST_COSINE
        if own_tilt >= NO_NORMAL:  # a point on a lone scan line can still lie on the other scan's plane
            is_parallel = True
        elif is_parallel:  # along the mean of the two normals, a curved surface leaves no gap between nearby points
            side, length = np.copysign(1.0, cosine), np.sqrt(2 + 2 * abs(cosine))
            nx, ny, nz = (nx + side * mx) / length, (ny + side * my) / length, (nz + side * mz) / length
            tilt = 0.5 * np.sqrt(tilt * tilt + own_tilt * own_tilt)
        height = dx * nx + dy * ny + dz * nz
        aside = dx * dx + dy * dy + dz * dz - height * height
        is_behind = has_sides and cosine < -0.5 and own_tilt < NO_NORMAL
        is_over = others[k, 8] < NO_NORMAL and aside < radius * radius + 0.1 * height * height and not is_behind
        normals[i, 0], normals[i, 1], normals[i, 2] = nx, ny, nz
        numbers[0, i], numbers[2, i] = height, tilt
        numbers[1, i] = np.sqrt(others[k, 6] ** 2 + (scale * own[i, 6]) ** 2)
        flags[0, i], flags[1, i] = is_over, is_over and is_parallel
