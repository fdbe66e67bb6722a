"""A cloud as the search uses it: described on demand, with tables that check a pose in constant time a point."""

from dataclasses import dataclass, field
from pathlib import Path

from foldreg.descriptors.networks import Device
from foldreg.descriptors.ppf_pyramid import WEIGHTS, DescribedCloud, describe_voxels
from foldreg.geometry.cleaning import CleanCloud
from foldreg.geometry.proximity import Proximity, build_proximity
from foldreg.geometry.sight import Sight, build_sight
from foldreg.geometry.voxel_frame import VoxelFrame

_FRAMES_KEPT = 9


@dataclass(frozen=True)
class IndexedCloud:
    described: DescribedCloud
    proximity: Proximity
    sight: Sight


@dataclass(frozen=True, eq=False)
class SearchCloud:
    """Remembers its latest descriptions, so that one scan against many is described once for each voxel size."""

    clean: CleanCloud
    weights: Path = WEIGHTS
    _known: dict[tuple[float, bytes], IndexedCloud] = field(default_factory=dict)

    def indexed(self, frame: VoxelFrame, device: Device = "cpu") -> IndexedCloud:
        key = (frame.voxel_size, frame.rotation.tobytes())
        indexed = self._known.get(key)
        if indexed is None:
            described = describe_voxels(frame.points_in(self.clean.points), self.weights, device)
            points, normals, _ = described.fine
            indexed = IndexedCloud(described, build_proximity(points), build_sight(points, normals, described.sensor))
            self._known[key] = indexed
            for old in list(self._known)[:-_FRAMES_KEPT]:
                self._known.pop(old, None)
        return indexed
