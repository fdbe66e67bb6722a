"""A set with its views in memory, and the one mesh resolution that all its lengths are measured in."""

import hashlib
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from foldreg.benchmarks.pairwise.sources import RESOLUTION_FILE, Source, read_view, unpacking
from foldreg.benchmarks.pairwise.tidying import find_viewpoint, tidy
from foldreg.benchmarks.pairwise.views import View, valid_points
from foldreg.benchmarks.truths import find_file, listed_overlaps
from foldreg.errors import InputError
from foldreg.geometry.resolution import mesh_resolution
from foldreg.io.grids import range_grid


@dataclass(frozen=True, eq=False)
class PairwiseSet:
    """`truths` and `overlaps` go by the indices (i, j) of target and source; the latter holds the listed ones only."""

    name: str
    view_names: list[str]
    views: list[View]
    truths: dict[tuple[int, int], np.ndarray]
    overlaps: dict[tuple[int, int], float]
    resolution: float
    resolution_basis: str

    def pair_id(self, pair: tuple[int, int]) -> str:
        return "/".join([self.name, *(self.view_names[view] for view in pair)])

    def digest(self) -> str:
        """Tells this set from any other, wherever it is stored."""
        digest = hashlib.sha256(repr((self.view_names, self.resolution, self.overlaps)).encode())
        for numbers in (*(view.cloud.points for view in self.views), *self.truths.values()):
            digest.update(numbers.tobytes())
        return digest.hexdigest()[:16]


def load_set(source: Source) -> PairwiseSet:
    clouds = [tidy(read_view(file)) for file in source.files + source.left_out]
    lengths, bases = zip(*(mesh_resolution(own.points, own.faces, range_grid(own)) for own in clouds), strict=True)
    resolution, basis = fmean(lengths), " and ".join(sorted(set(bases)))
    if not resolution:
        raise InputError(f"{source.folder}: its views have no extent, and so no mesh resolution")
    with unpacking(f"{source.folder}: "):
        stored, listed = _stored_resolution(source, resolution), listed_overlaps(source.folder)
    if stored:
        resolution, basis = stored, RESOLUTION_FILE
    clouds = clouds[: len(source.files)]
    usual_count = fmean(len(valid_points(cloud)) for cloud in clouds)
    views = [View(cloud, find_viewpoint(cloud), resolution, usual_count) for cloud in clouds]
    names = [file.name for file in source.files]
    overlaps = {(i, j): listed[key] for i, j in source.truths if (key := frozenset((names[i], names[j]))) in listed}
    return PairwiseSet(source.name, names, views, source.truths, overlaps, resolution, basis)


def _stored_resolution(source: Source, measured: float) -> float:
    """What the authors' program cached, which is one binary double despite the file's name; else 0."""
    path = find_file(source.folder, RESOLUTION_FILE)
    if path is None:
        return 0.0
    stored = float(np.frombuffer(content, "<f8")[0]) if len(content := path.read_bytes()) == 8 else np.nan
    if stored != 0 and not 0.1 < stored / measured < 10:
        raise InputError(f"{path}: is not one binary double near the views' resolution of {measured:.3g}; remove it")
    return stored
