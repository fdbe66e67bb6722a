"""Where a part may lie in a scene: votes, then quick ICP and a count of what touches, all at the part's own scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from foldreg.executors.threads import Mapper, together
from foldreg.geometry.compiled import kernel
from foldreg.geometry.contact import is_over, touch
from foldreg.geometry.neighbours import build_tree, closest
from foldreg.geometry.planes import diameter, on_wide_planes
from foldreg.geometry.sketch import CELL, Sketch
from foldreg.geometry.transforms import distinct_poses, pose_distances, rigid
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.pose.icp import icp_on_points
from foldreg.pose.voting import PairTable, build_pair_table, vote
from foldreg.scan import Scan

_PART_CELLS = 500
_FEWEST_CELLS = 12
_TURNS = 36
_VOTERS = 1500
_FEWEST_ON_PART = 40  # voters, were all of the part in view
_CHECKED = 250
_SAME = 3.0  # voxels
_NEARLY_SYMMETRIC = 0.6
_WIDE = 1.25  # times the part's diameter


def part_voxel_size(part: Scan, scene: Scan) -> float:
    sparsest = max(scan.coverage.area / scan.coverage.points for scan in (part, scene))
    return float(np.sqrt(max(part.coverage.area / _PART_CELLS, sparsest))) / CELL


@dataclass(frozen=True)
class PartSearch:
    """Its poses take the centred part into the centred scene, in the scans' own units."""

    frame: VoxelFrame
    part: Sketch
    scene: Sketch
    table: PairTable
    is_backdrop: np.ndarray  # for each of the scene's points: on a plane too wide to be the part's

    @classmethod
    def prepare(cls, part: Scan, scene: Scan, seed: int, mapper: Mapper) -> PartSearch:
        frame = VoxelFrame.random(part_voxel_size(part, scene), np.random.default_rng(seed))

        def of_part() -> tuple[Sketch, PairTable]:
            small = Sketch.of(frame.points_in(part.points)).with_rims()
            return small, build_pair_table(small.points[small.cells], small.normals[small.cells], CELL)

        large, (small, table) = together(mapper, lambda: Sketch.of(frame.points_in(scene.points)).with_rims(), of_part)
        points, normals, _ = large.oriented(large.cells)
        is_wide = on_wide_planes(points, normals, CELL, 1.0, _WIDE * diameter(small.points))
        return cls(frame, small, large, table, is_wide[closest(build_tree(points), large.points, np.inf)])

    def candidates(
        self, is_taken: np.ndarray, turn: int, admits: Callable[[np.ndarray], np.ndarray], mapper: Mapper
    ) -> tuple[np.ndarray, np.ndarray]:
        """Distinct poses (H, 4, 4) and the share of the part that each puts on the scene, best first.

        The scene's points that are `is_taken` neither vote nor count. Each `turn` asks other voters. `admits` says
        which of some poses to consider.
        """
        is_free = ~(is_taken | self.is_backdrop)
        cells = self.scene.cells[is_free[self.scene.cells]]
        if len(cells) < _FEWEST_CELLS:
            return np.empty((0, 4, 4)), np.empty(0)
        stride = max(min(len(cells) // _VOTERS, len(self.part.cells) // _FEWEST_ON_PART), 1)
        voters = np.arange(turn % stride, len(cells), stride)
        poses, votes = vote(self.table, *self.scene.oriented(cells)[:2], voters, mapper)
        votes = votes * admits(self.frame.poses_out(poses))
        poses, votes = poses[votes > 0], votes[votes > 0]
        shares = np.concatenate(list(mapper(lambda some: self._shares(some, is_free, 1.5), np.array_split(poses, 2))))
        poses = poses[np.argsort(-votes * shares, kind="stable")[: 2 * _CHECKED]]
        poses = poses[self._distinct(poses)[:_CHECKED]]
        return self.improved(self.frame.poses_out(poses), is_taken, mapper)

    def improved(self, poses: np.ndarray, is_taken: np.ndarray, mapper: Mapper) -> tuple[np.ndarray, np.ndarray]:
        """As `candidates`, from the given poses."""
        poses, is_free = self.frame.poses_in(poses), ~(is_taken | self.is_backdrop)
        poses = np.concatenate(list(mapper(self._icp, np.array_split(poses, 2))))
        shares = self._shares(poses, is_free, 0.5)
        order = np.argsort(-shares, kind="stable")
        order = order[self._distinct(poses[order])]
        return self.frame.poses_out(poses[order]), shares[order]

    def symmetries(self, mapper: Mapper) -> np.ndarray:
        """Motions (S, 4, 4) that put most of the part on itself, best first, less the identity."""
        from scipy.spatial.transform import Rotation  # slow to load, and most pairs never need it

        nothing, points = np.zeros(len(self.part.points), np.bool_), self.part.points.astype(np.float64)
        middle, axes = points.mean(axis=0), np.linalg.eigh(np.cov(points.T))[1]
        steps = np.linspace(0, 2 * np.pi, _TURNS, endpoint=False)[:, None, None] * np.eye(3)
        turns = Rotation.from_rotvec(steps.reshape(-1, 3)).as_matrix()  # about each principal axis
        turns = axes @ np.concatenate([turns, Rotation.create_group("O").as_matrix()]) @ axes.T
        starts = self.frame.poses_out(np.array([rigid(turn, middle - turn @ middle) for turn in turns]))
        poses, shares = replace(self, scene=self.part, is_backdrop=nothing).improved(starts, nothing, mapper)
        is_other = pose_distances(self.frame.poses_in(poses), np.eye(4)[None], points)[:, 0] > _SAME
        return poses[is_other & (shares > _NEARLY_SYMMETRIC * shares[0])]

    def _distinct(self, poses: np.ndarray) -> list[int]:
        return distinct_poses(poses, self.part.points[self.part.cells], _SAME)

    def _icp(self, poses: np.ndarray) -> np.ndarray:
        part, scene = self.part.oriented(self.part.cells), self.scene.oriented(slice(None))
        return icp_on_points(poses, part, scene, self.scene.proximity)

    def _shares(self, poses: np.ndarray, is_free: np.ndarray, tolerance: float) -> np.ndarray:
        counts, (points, normals, _) = np.zeros(len(poses)), self.part.oriented(self.part.cells)
        scene = self.scene.points, self.scene.normals, *self.scene.proximity
        _count_inliers(np.ascontiguousarray(poses), points, normals, *scene, is_free, tolerance, counts)
        return counts / len(points)


@kernel
def _count_inliers(
    poses: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    other_points: np.ndarray,
    other_normals: np.ndarray,
    slots: np.ndarray,
    cells: np.ndarray,
    is_free: np.ndarray,
    tolerance: float,
    counts: np.ndarray,
) -> None:
    """A point counts for more the closer it lies, and against the pose where it cuts through the scene."""
    for index in range(len(poses)):
        for point in range(len(points)):
            at = touch(poses[index], points, normals, point, other_points, other_normals, slots, cells)
            if is_over(at, 1.5) and is_free[at.near]:
                if abs(at.cosine) > 0.8:
                    counts[index] += 1 / (1 + (at.depth / tolerance) ** 4)
                elif abs(at.depth) < 1 and abs(at.cosine) < 0.6:
                    counts[index] -= 0.5
