"""`compare`: where a scan differs from a reference, and whether it is within a tolerance."""

from functools import partial
from typing import Any

import numpy as np

from foldreg.deviation.inputs import MeshReference, ValidRows, load_reference, stated_transform
from foldreg.deviation.result import Comparison
from foldreg.deviation.surfaces import CloudSurface
from foldreg.deviation.tally import Tally
from foldreg.deviation.tiles import tiles
from foldreg.errors import InputError, check_positive, check_whole
from foldreg.executors.threads import thread_mapper, usable_cores
from foldreg.io import as_stream
from foldreg.io.measuring import measurable, stated_units


def compare(
    scan: Any,
    reference: Any,
    tolerance: float | None = None,
    *,
    transform: Any = None,
    max_distance: float | None = None,
    radius: float | None = None,
    viewpoint: Any = None,
    registration_error: float = 0.0,
    threads: int | None = None,
) -> Comparison:
    """Measure each point of `scan` against `reference`: exactly to a mesh's triangles, and by M3C2 to a cloud.

    Args:
        scan, reference: paths, Clouds or (N, 3) arrays. Large files are read in chunks.
        tolerance: the greatest distance allowed either way. All lengths are in the reference's unit.
        transform: a 4x4 or a Registration that takes the scan into the reference, where they are not aligned
            already. A Registration that is not "aligned" never passes.
        max_distance: a point farther than this has no counterpart. By default, a quarter of the reference's diagonal.
        radius: of M3C2's cylinders. By default it follows the clouds' spacing and noise from place to place.
        viewpoint: (3,) a place in front of a reference cloud, for the sign. By default the front is worked out.
        registration_error: the standard deviation of the alignment, which adds to the level of detection.
        threads: the most threads to use. The result does not depend on it.

    Raises:
        InputError: a file cannot be read, the reference is no surface, or an option is out of range.
    """
    check_options(tolerance, max_distance, radius, registration_error, threads)
    matrix, doubt = _pose(transform)
    scan, reference = as_stream(scan, "scan"), as_stream(reference, "reference")
    matrix = stated_transform(scan.head, reference.head) if matrix is None else matrix
    factors = np.array([1, 1, stated_units(reference.head)[1], 1])  # put the reference's z into the unit of x and y
    eye = None if viewpoint is None else _array("viewpoint", viewpoint, (3,)) * factors[:3]
    against = load_reference(reference.map(lambda chunk: measurable(chunk, factors[2])), eye)
    if isinstance(against, MeshReference) and (radius is not None or viewpoint is not None):
        raise InputError("radius and viewpoint: the reference is a mesh, whose triangles need neither")
    rows = ValidRows.of(scan, matrix * factors[:, None])
    max_distance = max_distance or default_max_distance(against.size, tolerance)
    tally = Tally(rows.stream.count, against, tolerance, registration_error)
    with thread_mapper(threads or usable_cores()) as mapper:
        for tile in tiles(rows, against, least_halo=3 * (radius or 0)):
            surface = tile.surface
            measure = partial(surface.measure, radius=radius) if isinstance(surface, CloudSurface) else surface.measure
            tally.add(tile, measure(tile.points, max_distance, mapper))
    return tally.result(max_distance, matrix, float(factors[2]), doubt)


def default_max_distance(size: float, tolerance: float | None = None) -> float:
    """For a reference whose diagonal is `size`."""
    return max(size / 4, 10 * (tolerance or 0))


def check_options(tolerance: Any, max_distance: Any, radius: Any, registration_error: Any, threads: Any) -> None:
    """Raise InputError now if `compare` would refuse one of these."""
    for name, length in (("tolerance", tolerance), ("max_distance", max_distance), ("radius", radius)):
        if length is not None:
            check_positive(name, length)
    if registration_error != 0:
        check_positive("registration_error", registration_error)
    if threads is not None:
        check_whole("threads", threads, 1)
    if tolerance and max_distance and max_distance <= tolerance:
        raise InputError("max_distance: must be more than the tolerance, or no point could be outside it")


def _pose(given: Any) -> tuple[np.ndarray | None, str]:
    """The matrix, and why it cannot be trusted if it cannot."""
    if given is None:
        return None, ""
    matrix = _array("transform", getattr(given, "transform", given), (4, 4))
    if not (np.allclose(matrix[3], [0, 0, 0, 1]) and np.linalg.det(matrix) > 0):
        raise InputError("transform: must end in the row 0 0 0 1, and neither flatten nor mirror the scan")
    if (verdict := getattr(given, "verdict", "aligned")) != "aligned":
        return matrix, f"The pose is not aligned ({verdict}), so the distances cannot be trusted. {given.reason}"
    return matrix, ""


def _array(name: str, given: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.asarray_chkfinite(given, np.float64).reshape(shape)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: must be {' by '.join(map(str, shape))} finite numbers") from error
