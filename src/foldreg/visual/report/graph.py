"""Where each scan goes in the picture of the graph: a box for each group, and in it a plan of the scans."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial import KDTree

# Lengths are in the least distance between two scans' marks.
_MARGIN, _HEADING = 0.8, 0.7
_NARROWEST_BOX = 2.0
_NARROWEST_PICTURE = 12.0


def lay_out_graph(count: int, groups: Mapping[str, Sequence[int]], centres: Mapping[int, np.ndarray]) -> dict[str, Any]:
    """`nodes`, an x and y for each of `count` scans, and `boxes`. `centres` are in each group's own frame."""
    plans = {label: (scans, _plan(np.array([centres[scan] for scan in scans]))) for label, scans in groups.items()}
    width = max([_NARROWEST_PICTURE, 1.5 * math.sqrt(count), *(plan[:, 0].max() for _, plan in plans.values())])
    if alone := [scan for scan in range(count) if scan not in centres]:
        plans["Left out"] = alone, np.column_stack(np.divmod(np.arange(len(alone)), int(width))[::-1]).astype(float)

    nodes, boxes, left, top, bottom = np.zeros((count, 2)), [], 0.0, 0.0, 0.0
    for label, (scans, plan) in plans.items():
        inner = np.maximum(plan.max(axis=0), [_NARROWEST_BOX, 0])
        if left and left + inner[0] > width:
            left, top = 0.0, bottom
        nodes[list(scans)] = plan + (inner - plan.max(axis=0)) / 2 + [left + _MARGIN, top + _MARGIN + _HEADING]
        size = inner + np.array([2 * _MARGIN, 2 * _MARGIN + _HEADING])
        boxes.append({"label": label, "box": np.round([left, top, *size], 2).tolist()})
        left, bottom = left + size[0] + _MARGIN / 2, max(bottom, top + size[1] + _MARGIN / 2)
    return {"nodes": nodes.round(2).tolist(), "boxes": boxes}


def _plan(centres: np.ndarray) -> np.ndarray:
    """The (N, 3) centres seen along the axis in which they differ least, then pushed apart until each has room."""
    plan = np.delete(centres - centres.mean(axis=0), centres.std(axis=0).argmin(), axis=1) * [1, -1]
    plan *= 2.6 * math.sqrt(len(plan) - 1) / (np.ptp(plan, axis=0).max() or 1)
    plan += np.random.default_rng(0).normal(scale=0.02, size=plan.shape)  # so that equal centres can part
    for _ in range(100):
        first, second = KDTree(plan).query_pairs(1.0, output_type="ndarray").T
        if not len(first):
            break
        offsets = plan[first] - plan[second]
        lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
        pushes = np.zeros_like(plan)
        np.add.at(pushes, first, offsets / lengths * (1.1 - lengths) / 2)
        np.add.at(pushes, second, -offsets / lengths * (1.1 - lengths) / 2)
        plan += pushes / np.maximum(np.linalg.norm(pushes, axis=1, keepdims=True), 1)
    return plan - plan.min(axis=0)
