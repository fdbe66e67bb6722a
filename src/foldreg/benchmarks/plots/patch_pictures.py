"""Pictures of patches: a few beside their signatures, and many on a map of their descriptors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from foldreg.benchmarks.plots.embedding import embed
from foldreg.benchmarks.plots.figures import check_picture_path, drawing
from foldreg.benchmarks.plots.pictured import PicturedScan, PlotSettings, prepare_scans
from foldreg.benchmarks.plots.signatures import Signature, draw_signature
from foldreg.benchmarks.plots.splats import GREY, Dots, draw_dots
from foldreg.descriptors.patch_pairs import paper_features

_CANDIDATES = 1000
_MAPPED = 2000
_MAP_CELLS = (26, 10)
_CELL = (1.2, 2.15)  # in patch radii


def plot_signatures(path: Path, cloud: Any, look: PlotSettings, count: int = 6, *, overwrite: bool = False) -> None:
    """The scan with `count` unlike patches marked, and below it each patch and its signature in the same colours."""
    check_picture_path(path, overwrite=overwrite)
    (scan,) = prepare_scans([cloud], look)
    chosen = _unlike_patches(scan, count)
    patches, dots = scan.patches(chosen), scan.dots.rotated(scan.view)
    pairs, colours, tree = paper_features(patches), np.tile(GREY, (len(dots.points), 1)), KDTree(scan.dots.points)
    with drawing(path, (max(6.0, 1.4 * len(chosen)), 7.4), overwrite=overwrite) as figure:
        grid = figure.add_gridspec(3, len(chosen), height_ratios=(3.2, 1, 1.35))
        whole = figure.add_subplot(grid[0, :])
        for k, keypoint in enumerate(chosen):
            rows = slice(*patches.starts[k : k + 2])
            own_colours = Signature.of(pairs[rows]).colours
            colours[tree.query(scan.dots.points[keypoint] - patches.offsets[rows])[1]] = own_colours
            label = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "linewidth": 0.6}
            whole.text(*dots.points[keypoint, :2], str(k + 1), ha="center", va="center", fontsize=8, bbox=label)
            above, below = (figure.add_subplot(grid[row, k]) for row in (1, 2))
            patch = Dots(-patches.offsets[rows], patches.normals[rows]).rotated(scan.view)
            draw_dots(above, patch, own_colours, pixels=200)
            above.set(title=str(k + 1), xlim=(-1.05, 1.05), ylim=(-1.05, 1.05))
            draw_signature(below, pairs[rows], dot=5)
            below.set(xlim=(-0.75, 0.75), ylim=(-1.05, 1.05), aspect=1)
            below.set_axis_off()
        draw_dots(whole, dots, colours)


def plot_map(path: Path, clouds: Sequence[Any], look: PlotSettings, *, overwrite: bool = False) -> None:
    """A t-SNE map of the scans' descriptors. Each filled cell of a grid over it shows the signature at its middle."""
    check_picture_path(path, overwrite=overwrite)
    scans = prepare_scans(clouds, look)
    samples = [scan.sample(1 + _MAPPED // len(scans)) for scan in scans]
    features = np.concatenate([scan.features(sample) for scan, sample in zip(scans, samples, strict=True)])
    places = embed(features, 2) * np.subtract(_MAP_CELLS, 1)
    cells = np.rint(places)
    by_nearness = np.argsort(np.linalg.norm(places - cells, axis=1))
    shown = by_nearness[np.unique(cells[by_nearness], axis=0, return_index=True)[1]]
    owners, dots = np.repeat(np.arange(len(scans)), [*map(len, samples)]), np.concatenate(samples)
    with drawing(path, tuple(0.32 * np.multiply(_MAP_CELLS, _CELL)), overwrite=overwrite) as figure:
        axes = figure.subplots()
        for owner in np.unique(owners[shown]):
            own = shown[owners[shown] == owner]
            patches = scans[owner].patches(dots[own])
            for cell, pairs in zip(cells[own], np.split(paper_features(patches), patches.starts[1:-1]), strict=True):
                draw_signature(axes, pairs, 1.3, cell * _CELL)
        axes.set_aspect(1)
        axes.margins(0.005)
        axes.set_axis_off()


def _unlike_patches(scan: PicturedScan, count: int) -> np.ndarray:
    """Well-filled patches that do not overlap, each as unlike the earlier ones as can be, in order from the left."""
    candidates = scan.sample(_CANDIDATES)
    sizes = np.diff(scan.patches(candidates).starts)
    candidates = candidates[sizes >= np.median(sizes)]
    features, points = scan.features(candidates), scan.dots.points[candidates]
    chosen = [np.linalg.norm(features - features.mean(axis=0), axis=1).argmin()]
    novelty = np.full(len(candidates), np.inf)
    while True:
        novelty = np.minimum(novelty, np.linalg.norm(features - features[chosen[-1]], axis=1))
        novelty[np.linalg.norm(points - points[chosen[-1]], axis=1) < 2] = -1
        if len(chosen) == count or novelty.max() < 0:
            return candidates[chosen][np.argsort(points[chosen] @ scan.view[0])]
        chosen.append(novelty.argmax())
