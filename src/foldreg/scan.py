"""From whatever the caller gave to a cloud that is fit to register."""

from typing import Any

from foldreg.geometry.cleaning import CleanCloud, clean, clean_chunks
from foldreg.io import as_stream, surface_points


def load_clean(source: Any, name: str) -> CleanCloud:
    """Load and clean a path, Cloud or (N, 3) array; a large file in chunks. `name` is for a cloud that has none."""
    stream = as_stream(source, name)
    if stream.is_whole:
        return clean(surface_points(stream.head), stream.head.name)
    return clean_chunks((chunk.points for chunk in stream.chunks(attributes=False)), stream.count, stream.head.name)
