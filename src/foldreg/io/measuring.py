"""What a file says about measuring with its points: their units, and which of them to use."""

import math
from dataclasses import replace

import numpy as np

from foldreg.cloud import WITHHELD, Cloud
from foldreg.errors import InputError


def stated_units(cloud: Cloud) -> tuple[float | None, float]:
    """Metres in a unit of x and y, or None where the file does not say; and the factor that takes z into that unit.

    Raises InputError where the points are not a scan's, in lengths.
    """
    if (arrays := cloud.native_to("npz")) and "features" in cloud.attributes and "descriptor" in arrays.data:
        raise InputError(f"{cloud.name}: holds descriptors from `foldreg describe`; give the scan that they describe")
    if cloud.crs is None:
        return None, 1.0
    from foldreg.io.crs import units_of

    horizontal, vertical, is_angular = units_of(cloud.crs)
    if is_angular and not (np.abs(cloud.points[:, :2]) > 360).any():  # Some projected files are labelled wrongly.
        raise InputError(
            f"{cloud.name}: its x and y are degrees of longitude and latitude, in which shapes are distorted; "
            "project it to lengths first, such as UTM"
        )
    return horizontal, unit_ratio(vertical, horizontal)


def unit_ratio(unit: float | None, other: float | None) -> float:
    """The factor from one unit into another. A unit that is not stated is taken to be the same."""
    return 1.0 if not unit or not other or math.isclose(unit, other, rel_tol=1e-9) else unit / other


def measurable(cloud: Cloud, height_factor: float) -> Cloud:
    """The cloud with NaN for its withheld points, and with z in the unit of x and y."""
    withheld = cloud.attributes.get(WITHHELD)
    if withheld is not None and withheld.ndim == 1 and (withheld == 1).any():
        cloud = replace(cloud, points=np.where(withheld[:, None] == 1, np.nan, cloud.points))
    return cloud if height_factor == 1 else replace(cloud, points=cloud.points * (1, 1, height_factor), crs=None)
