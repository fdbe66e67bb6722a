"""A described cloud with the tables that let a pose be checked against it in constant time a point."""

from dataclasses import dataclass

from foldreg.descriptors.ppf_pyramid import DescribedCloud
from foldreg.geometry.proximity import Proximity, build_proximity
from foldreg.geometry.sight import Sight, build_sight


@dataclass(frozen=True)
class IndexedCloud:
    described: DescribedCloud
    proximity: Proximity
    sight: Sight


def index_cloud(described: DescribedCloud) -> IndexedCloud:
    points, normals, _ = described.fine
    return IndexedCloud(described, build_proximity(points), build_sight(points, normals, described.sensor))
