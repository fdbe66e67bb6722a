"""Charts of the experiments' tables. Each function says which columns it expects first."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from foldreg.benchmarks.plots.figures import COLOURS, drawing
from foldreg.benchmarks.summary import Table

_MARKERS = "osD^vP*"
_BESIDE = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}


def plot_curves(path: Path, table: Table, overwrite: bool) -> None:
    """Columns: the step, a count, and each descriptor's recall. Steps are spaced evenly, which also suits halvings."""
    steps, _, *curves = zip(*table.rows, strict=True)
    with drawing(path, (6.4, 3.6), overwrite=overwrite) as figure:
        axes = figure.subplots()
        lines = [
            axes.plot(curve, color=colour, marker=marker, markersize=4, clip_on=False, zorder=3)[0]
            for curve, colour, marker in zip(curves, cycle(COLOURS), cycle(_MARKERS))
        ]
        stride = 1 + len(steps) // 12
        axes.set_xticks(range(0, len(steps), stride), [f"{step:g}" for step in steps[::stride]])
        axes.set(title=table.title, xlabel=table.header[0], ylabel="feature-match recall %", ylim=(0, 100))
        axes.grid()
        axes.legend(lines, table.header[2:], **_BESIDE)


def plot_bars(path: Path, table: Table, overwrite: bool) -> None:
    """Columns: the descriptor, a count, the figure measured and the figure published."""
    with drawing(path, (max(5.5, 2.5 + 1.1 * len(table.rows)), 3.4), overwrite=overwrite) as figure:
        axes = figure.subplots()
        _draw_bars(axes, {"measured": {row[0]: row[2:4] for row in table.rows}})
        axes.set(title=table.title, ylabel=table.header[2])


def plot_recall_by_scene(path: Path, table: Table, overwrite: bool) -> None:
    """Columns: the descriptor, the variant, the scene, a count, the recall measured and the recall published."""
    descriptors, variants, scenes = (list(dict.fromkeys(row[column] for row in table.rows)) for column in range(3))
    inches = (max(6.4, 2.5 + len(scenes) * (0.58 + 0.1 * len(descriptors))), 0.6 + 2.5 * len(variants))
    with drawing(path, inches, overwrite=overwrite) as figure:
        figure.suptitle(table.title)
        for axes, variant in zip(figure.subplots(len(variants), squeeze=False).flat, variants, strict=True):
            shown = [row for row in table.rows if row[1] == variant]
            _draw_bars(axes, {name: {row[2]: row[4:6] for row in shown if row[0] == name} for name in descriptors})
            axes.set(ylabel=f"{variant} {table.header[4]}", ylim=(0, 108))


def _draw_bars(axes: Any, bars: Mapping[str, Mapping[str, Sequence[float | None]]]) -> None:
    """For each series and each group, a bar for the measured value and a dash at the published one."""
    groups = list(dict.fromkeys(group for series in bars.values() for group in series))
    width, legend, dashes = 0.84 / len(bars), {}, {}
    for number, ((label, series), colour) in enumerate(zip(bars.items(), cycle(COLOURS))):
        if not series:
            continue
        places = np.array([groups.index(group) for group in series]) + (number - (len(bars) - 1) / 2) * width
        measured, published = np.array(list(series.values()), float).T
        legend[label] = axes.bar(places, measured, 0.94 * width, color=colour)
        if len(bars) * len(groups) <= 18:
            axes.bar_label(legend[label], fmt="%.3g", fontsize=8, padding=1)
        if np.isfinite(published).any():
            dashes["as published"] = axes.hlines(published, places - width / 2, places + width / 2, color="black")
    axes.set_xticks(range(len(groups)), groups)
    axes.grid(axis="y")
    axes.legend([*legend.values(), *dashes.values()], [*legend, *dashes], **_BESIDE)
