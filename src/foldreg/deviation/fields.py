"""A comparison's results as attributes of the scan, which viewers show as scalar fields."""

import os
from collections.abc import Iterator
from dataclasses import replace

from foldreg.cloud import Cloud
from foldreg.deviation.result import Comparison
from foldreg.io import Stream
from foldreg.io.attributes import unique_names
from foldreg.io.formats import format_of


def with_fields(scan: Stream, result: Comparison, path: str | os.PathLike[str]) -> Stream:
    """The `scan`, to be written to `path`. An attribute of its own keeps its name, and ours gets an underscore."""
    columns = {"distance": result.distances, "level_of_detection": result.levels_of_detection}
    if result.tolerance is not None:
        columns["outside"] = result.outside.view("u1")
    prefix = "scalar_" if format_of(path).name == "ply" else ""  # CloudCompare loads those without being told to.
    names = unique_names((prefix + name for name in columns), scan.head.attributes)

    def extended(chunk: Cloud, start: int) -> Cloud:
        added = {name: column[start : start + len(chunk)] for name, column in zip(names, columns.values(), strict=True)}
        return replace(chunk, attributes={**chunk.attributes, **added})

    def read(attributes: bool) -> Iterator[Cloud]:
        start = 0
        for chunk in scan.chunks(attributes):
            yield extended(chunk, start)
            start += len(chunk)

    return replace(scan, head=extended(scan.head, 0), read=read)
