"""A scene made ready for ray casting."""

from typing import NamedTuple

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from foldreg.geometry.transforms import unit
from foldreg.training.scenes.shapes import Mesh

MISS = 1e4  # the distance of a ray that hits nothing; finite, so that arithmetic on it stays quiet


class Hits(NamedTuple):
    distance: np.ndarray
    cosine: np.ndarray  # of the angle between the ray and the surface's normal
    darkness: np.ndarray


class Stage:
    def __init__(self, scene: Mesh) -> None:
        self._darkness = scene.darkness
        self._embree = EmbreeScene()
        TriangleMesh(self._embree, scene.vertices.astype(np.float32), scene.faces.astype(np.int32))

    def cast(self, origins: np.ndarray, rays: np.ndarray) -> Hits:
        """Follow unit `rays` (..., 3) from `origins`, which broadcast against them. Each result has shape (...)."""
        starts = np.broadcast_to(origins, rays.shape).astype(np.float32, order="C").reshape(-1, 3)
        directions = rays.astype(np.float32, order="C").reshape(-1, 3)
        found = self._embree.run(starts, directions, output=1)
        hit = found["primID"] >= 0
        normals = unit(np.where(hit[:, None], found["Ng"], directions).astype(np.float64))
        shape = rays.shape[:-1]
        return Hits(
            np.where(hit, found["tfar"], MISS).astype(np.float64).reshape(shape),
            np.abs(np.einsum("ni,ni->n", normals, directions)).reshape(shape),
            self._darkness[found["primID"]].reshape(shape),
        )
