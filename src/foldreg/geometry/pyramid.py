"""A cloud at four voxel sizes, with the links between them that the descriptor network reads."""

from dataclasses import dataclass

import numpy as np

from foldreg.geometry.downsampling import downsample, label_voxels
from foldreg.geometry.neighbours import build_tree, nearest
from foldreg.geometry.normals import fit_normals
from foldreg.geometry.pair_features import Surface, pair_features

LEVELS = 4
# (level of the centres, level of their neighbours): how many neighbours. Level n has voxels of size 2**n.
LINKS = {(1, 0): 20, (1, 1): 16, (2, 1): 16, (2, 2): 20, (3, 2): 16, (3, 3): 32, (2, 3): 8, (1, 2): 10}


@dataclass(frozen=True)
class Pyramid:
    """`levels` runs from fine to coarse. `parents` gives the level-1 point of each level-0 point."""

    levels: tuple[Surface, ...]
    parents: np.ndarray
    neighbours: dict[tuple[int, int], np.ndarray]

    def network_inputs(self) -> dict[str, np.ndarray]:
        """The arrays that the network takes, by name."""
        inputs = {f"normals_{level}": self.levels[level].normals for level in range(1, LEVELS)}
        for (centres, others), neighbours in self.neighbours.items():
            features, offsets = pair_features(self.levels[centres], self.levels[others], neighbours, 2.0 * 2**others)
            inputs |= {f"pairs_{centres}{others}": features, f"offsets_{centres}{others}": offsets}
            if others:  # level 0 holds no learned features to look up
                inputs[f"neighbours_{centres}{others}"] = neighbours
        return inputs


def build_pyramid(points: np.ndarray) -> Pyramid:
    """Build the pyramid of (N, 3) float64 points that are centred and measured in voxels."""
    downsampled = [downsample(points, 1.0)]
    for level in range(1, LEVELS):
        downsampled.append(downsample(downsampled[-1], 2.0**level))
    # Keeping each level in its tree's order puts neighbours side by side in memory.
    trees = [build_tree(level) for level in downsampled]
    parents = np.argsort(trees[1].order)[label_voxels(downsampled[0], 2.0)[0][trees[0].order]]
    trees = [tree.renumbered() for tree in trees]
    neighbours = {link: nearest(trees[link[1]], trees[link[0]].points, count) for link, count in LINKS.items()}
    # A finest point borrows its parent's neighbours, which saves the largest search of all.
    supports = [(0, neighbours[1, 0][parents]), *((level - 1, neighbours[level, level - 1]) for level in (1, 2, 3))]
    levels = tuple(
        Surface(tree.points, *fit_normals(tree.points, trees[finer].points, support))
        for tree, (finer, support) in zip(trees, supports, strict=True)
    )
    return Pyramid(levels, parents, neighbours)
