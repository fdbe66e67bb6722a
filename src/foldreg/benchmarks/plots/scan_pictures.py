"""Pictures of whole scans: coloured by their descriptors, and joined by their matches."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from foldreg.benchmarks.plots.embedding import embed
from foldreg.benchmarks.plots.figures import COLOURS, check_picture_path, drawing
from foldreg.benchmarks.plots.pictured import PlotSettings, prepare_scans
from foldreg.benchmarks.plots.splats import GREY, Dots, draw_dots
from foldreg.errors import require_extra
from foldreg.geometry.mutual import mutual_nearest
from foldreg.geometry.transforms import apply_transform

_KEYPOINTS = 5000
_MAPPED = 2000
_LIKE_FEATURES, _NEAR_KEYPOINTS = 5, 4
_SCANS_IN_A_ROW = 3
_TRUE_WITHIN = 1 / 3  # patch radii: the paper's 10 cm, at its radius of 30


def plot_colours(path: Path, clouds: Sequence[Any], look: PlotSettings, *, overwrite: bool = False) -> None:
    """Scans coloured by one 3D t-SNE of all their descriptors. Those that fit the first are seen from its side."""
    check_picture_path(path, overwrite=overwrite)
    first, *_ = scans = prepare_scans(clouds, look)
    samples = [scan.sample(_KEYPOINTS) for scan in scans]
    features = [scan.features(sample) for scan, sample in zip(scans, samples, strict=True)]
    mapped = np.concatenate([own[: 1 + _MAPPED // len(scans)] for own in features])
    palette = 0.12 + 0.88 * embed(mapped, 3).argsort(axis=0).argsort(axis=0) / len(mapped)  # ranks use every colour
    columns = min(len(scans), _SCANS_IN_A_ROW)
    rows = -(-len(scans) // columns)
    with drawing(path, (max(7.0, 4.8 * columns), 4.2 * rows), overwrite=overwrite) as figure:
        for number, (scan, sample, own) in enumerate(zip(scans, samples, features, strict=True), start=1):
            alike = np.argpartition(np.vecdot(mapped, mapped) - 2 * own @ mapped.T, _LIKE_FEATURES)[:, :_LIKE_FEATURES]
            gaps, near = KDTree(scan.dots.points[sample]).query(scan.dots.points, _NEAR_KEYPOINTS)
            weights = 1 / (gaps + gaps.mean())
            colours = np.einsum("nk,nkc->nc", weights / weights.sum(1, keepdims=True), palette[alike].mean(1)[near])
            pose = None if scan is first else scan.pose_in(first)
            axes = figure.add_subplot(rows, columns, number, title=scan.title)
            draw_dots(axes, scan.dots.rotated(scan.view if pose is None else first.view @ pose[:3, :3]), colours)
        size = np.ptp([(axes.get_xlim(), axes.get_ylim()) for axes in figure.axes], axis=2).max(axis=0)
        for axes in figure.axes:  # one scale for all
            x, y = np.mean([axes.get_xlim(), axes.get_ylim()], axis=1)[:, None] + np.outer(size, (-0.5, 0.5))
            axes.set(xlim=x, ylim=y)


def plot_matches(
    path: Path,
    source: Any,
    target: Any,
    look: PlotSettings,
    target_from_source: np.ndarray | None = None,
    lines: int = 100,
    *,
    overwrite: bool = False,
) -> str:
    """Two scans and a random choice of their mutual matches. Gives the picture's title, which counts them.

    Matches are judged by the 4x4 `target_from_source`, or else by `register`'s pose if that is trusted.
    """
    check_picture_path(path, overwrite=overwrite)
    left, right = prepare_scans([source, target], look)
    pose = left.pose_in(right) if target_from_source is None else target_from_source
    sources, targets = left.sample(_KEYPOINTS), right.sample(_KEYPOINTS)
    matched = mutual_nearest(left.features(sources), right.features(targets))
    sources, targets = sources[matched[0]], targets[matched[1]]
    title = f"{len(sources):,} mutual matches"
    if pose is None:
        title, kinds = (
            f"{title}, with no trusted pose to judge them",
            {"match": (COLOURS[0], np.ones(len(sources), bool))},
        )
    else:
        gaps = np.linalg.norm(apply_transform(pose, left.places(sources)) - right.places(targets), axis=1)
        true = gaps < _TRUE_WITHIN * right.radius
        judge = "the pose found" if target_from_source is None else "the pose given"
        title += f", {100 * true.mean():.0f} % of them true to within {_TRUE_WITHIN * right.radius:.2g} under {judge}"
        kinds = {"false": (COLOURS[4], ~true), "true": (COLOURS[2], true)}
    left_dots = left.dots.rotated(left.view if pose is None else right.view @ pose[:3, :3])
    right_dots = _beside(right.dots.rotated(right.view), left_dots)
    both = Dots(*map(np.concatenate, zip(left_dots, right_dots, strict=True)))
    ends = np.stack([left_dots.points[sources, :2], right_dots.points[targets, :2]], axis=1)[:lines]
    width, height = np.ptp(both.points[:, :2], axis=0)
    with drawing(path, (9.6, 0.7 + min(9.6 * height / width, 7)), overwrite=overwrite) as figure:
        axes, segments = figure.subplots(), require_extra("matplotlib.collections", "plot").LineCollection
        draw_dots(axes, both, GREY, pixels=1800)
        for kind, (colour, chosen) in kinds.items():
            own, faint = ends[chosen[:lines]], kind == "false"
            axes.add_collection(segments(own, color=colour, linewidth=0.6, alpha=0.3 if faint else 0.9, label=kind))
            axes.scatter(*own.reshape(-1, 2).T, s=5 if faint else 9, color=colour, linewidths=0)
        axes.set_title(title)
        figure.legend(loc="outside lower center", ncols=2, title=f"{left.title} to {right.title}: {len(ends)} drawn")
    return title


def _beside(dots: Dots, others: Dots) -> Dots:
    """The dots, moved to the right of the others and level with them."""
    (low, high), (other_low, other_high) = ((each.points.min(0), each.points.max(0)) for each in (dots, others))
    offset = (other_low + other_high - low - high) / 2
    offset[0] = other_high[0] - low[0] + 0.05 * (high[0] - low[0])
    return dots._replace(points=dots.points + offset)
