"""Large maps built from 3DMatch fragments, to place one fragment in."""

from collections.abc import Iterator, Sequence

import numpy as np

from foldreg.benchmarks.threedmatch import Scene
from foldreg.benchmarks.views import SensorView, fuse
from foldreg.geometry.downsampling import downsample
from foldreg.geometry.transforms import apply_transform, rigid

MAP_VOXEL_SIZE = 0.025
AREA_VOXEL_SIZE = 0.1  # coarse, so that a wall which several fragments saw counts once
GAP_BETWEEN_SCENES = 1.0


def chain_poses(scene: Scene, start: int) -> dict[int, np.ndarray]:
    """The 4x4 from each reachable fragment into fragment `start`, by the fewest links, nearest first."""
    poses, queue = {start: np.eye(4)}, [start]
    for reached in queue:
        for link in scene.links:
            if link.target == reached and link.source not in poses:
                poses[link.source] = poses[reached] @ link.truth
                queue.append(link.source)
            elif link.source == reached and link.target not in poses:
                poses[link.target] = poses[reached] @ np.linalg.inv(link.truth)
                queue.append(link.target)
    return poses


def map_around(scene: Scene, fragment: int, other_scenes: Sequence[Scene], area_ratio: float) -> SensorView:
    """A map in the frame of `fragment` but without it, grown to `area_ratio` times its area if the scenes allow."""
    wanted_area = area_ratio * len(downsample(scene.load(fragment).points, AREA_VOXEL_SIZE))
    parts, covered = [], np.empty((0, 3))
    for part in _map_parts(scene, fragment, other_scenes):
        parts.append(part)
        covered = downsample(np.concatenate([covered, part.points]), AREA_VOXEL_SIZE)
        if len(covered) >= wanted_area:
            break
    return fuse(parts, MAP_VOXEL_SIZE)


def _map_parts(scene: Scene, fragment: int, other_scenes: Sequence[Scene]) -> Iterator[SensorView]:
    """The rest of the fragment's scene, then the other scenes in a row along x."""
    edge = -np.inf
    # Chains start at the fragment, so their drift falls far from where the pose is judged.
    for number, pose in list(chain_poses(scene, fragment).items())[1:]:
        part = scene.load(number).moved(pose)
        edge = max(edge, part.points[:, 0].max())
        yield part
    for other in other_scenes:
        poses = chain_poses(other, _best_linked(other))
        spans = np.concatenate([apply_transform(pose, other.load(n).points)[:, 0] for n, pose in poses.items()])
        offset = edge + GAP_BETWEEN_SCENES - spans.min()
        edge = spans.max() + offset
        for number, pose in poses.items():
            yield other.load(number).moved(rigid(np.eye(3), np.array([offset, 0, 0])) @ pose)


def _best_linked(scene: Scene) -> int:
    return int(np.bincount([number for link in scene.links for number in (link.target, link.source)]).argmax())
