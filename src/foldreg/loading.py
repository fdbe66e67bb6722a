"""From whatever the caller gave to a cloud that is fit to register."""

from typing import Any

from foldreg.geometry.cleaning import CleanCloud, clean
from foldreg.io import as_cloud, surface_points


def load_clean(source: Any, name: str) -> CleanCloud:
    """Load and clean a path, Cloud or (N, 3) array. `name` is what messages call a cloud that has none of its own."""
    if isinstance(source, CleanCloud):
        return source
    cloud = as_cloud(source, name)
    return clean(surface_points(cloud), cloud.name)
