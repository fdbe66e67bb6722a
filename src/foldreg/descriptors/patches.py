"""From a scan to its patches' points and normals, by steps that all move with the scan."""

import numpy as np

from foldreg.descriptors.protocol import PatchCloud
from foldreg.errors import InputError
from foldreg.geometry.cleaning import FEWEST_POINTS
from foldreg.geometry.downsampling import downsample
from foldreg.geometry.neighbours import Tree, build_tree, nearest
from foldreg.geometry.normals import fit_normals
from foldreg.scan import Scan

RADIUS_IN_VOXELS = 6.0  # the paper's 30 cm, at the 5 cm that suits rooms
PATCH_POINTS = 2048
_NORMAL_SPACING = 1 / 9  # radii; with a fixed spacing, normals do not depend on the scanner's density
_NORMAL_NEIGHBOURS = 17
_PATCH_AREA = 6.0  # square radii of voxels that a patch meets, where it is about twice as crumpled as a plane
_VIEW_DISTANCE = 4.0  # cloud radii, for a surface that faces one way


def patch_cloud(
    scan: Scan,
    keypoints: np.ndarray,
    radius: float,
    patch_points: int = PATCH_POINTS,
    viewpoint: np.ndarray | None = None,
) -> PatchCloud:
    """Downsample a scan to about `patch_points` a patch at the most, and fit normals that face the viewpoint.

    The (K, 3) `keypoints` and the (3,) `viewpoint` are given from the scan's centre, in its units.
    """
    points, keypoints = scan.points / radius, keypoints / radius
    support = build_tree(downsample_along_own_axes(points, _NORMAL_SPACING)).renumbered()
    points = downsample_along_own_axes(points, np.sqrt(_PATCH_AREA / patch_points))
    eye = guess_viewpoint(*_on_surface(support.points, support)) if viewpoint is None else viewpoint / radius
    # Every pair of a patch depends on the keypoint's normal, so it gets twice the support.
    fitted = _on_surface(points, support), _on_surface(keypoints, support, 2 * _NORMAL_NEIGHBOURS)
    return PatchCloud(*(part for places, normals in fitted for part in (places, _facing(places, normals, eye))))


def check_radius(scan: Scan, radius: float, suited: float) -> None:
    """Refuse a radius at which patches would be all but empty, or all hold the whole scan as a few points."""
    too_small = scan.coverage.area > radius**2 * scan.coverage.points
    if too_small or scan.coverage.area < FEWEST_POINTS * (_NORMAL_SPACING * radius) ** 2:
        raise InputError(
            f"{scan.name}: a radius of {radius:g} is too {'small' if too_small else 'large'} for this cloud; "
            f"leave it unset, or try about {suited:.2g}"
        )


def downsample_along_own_axes(points: np.ndarray, spacing: float) -> np.ndarray:
    """Downsample (N, 3) points on a grid along their principal axes. It is symmetric, so no axis needs a sign."""
    centre = points.mean(0)
    offsets = points - centre
    axes = np.linalg.eigh(offsets.T @ offsets)[1]
    return (downsample(offsets @ axes + spacing / 2, spacing) - spacing / 2) @ axes.T + centre


def guess_viewpoint(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """A place on the hollow side of a surface, from which most of it shows one side. Normals may have any sign.

    For a room that is near where the sensor stood. For an object it lies behind or inside, which serves as well,
    as it does so in every view.
    """
    eye = centre = points.mean(0, dtype=np.float64)
    reach = _VIEW_DISTANCE * np.linalg.norm(points.std(0, dtype=np.float64))
    for _ in range(6):
        sights = eye - points
        cosines = np.einsum("ni,ni->n", sights, normals) / (np.linalg.norm(sights, axis=1) + 1e-9)
        eye = centre + reach * np.tanh(5 * cosines) @ normals / len(points)
    return eye


def _on_surface(places: np.ndarray, support: Tree, count: int = _NORMAL_NEIGHBOURS) -> tuple[np.ndarray, np.ndarray]:
    """The places, moved along their normals onto the plane of their neighbours, and those normals."""
    places = np.ascontiguousarray(places, np.float32)
    neighbours = nearest(support, places, count)
    normals = fit_normals(places, support.points, neighbours)[0]
    middles = np.mean([support.points[column] for column in neighbours.T[: _NORMAL_NEIGHBOURS // 2]], axis=0)
    return places + normals * np.einsum("ni,ni->n", middles - places, normals)[:, None], normals


def _facing(places: np.ndarray, normals: np.ndarray, eye: np.ndarray) -> np.ndarray:
    return np.where(np.einsum("ni,ni->n", eye - places, normals)[:, None] < 0, -normals, normals)
