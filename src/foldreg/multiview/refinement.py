"""Fine alignment of all the scans at once: point-to-plane ICP whose every step solves for all the poses."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldreg.geometry.downsampling import downsample
from foldreg.geometry.neighbours import build_tree, nearest
from foldreg.geometry.normals import fit_normals
from foldreg.geometry.transforms import apply_transform
from foldreg.multiview.contact import Contact
from foldreg.multiview.layout import Layout
from foldreg.multiview.pose_graph import optimise, small_motions

_TOLERANCES = (0.6, 0.35, 0.2, 0.15)  # voxels; at each step, gaps well past this hardly count
_POINTS = 12_000
_SAMPLES = 2500  # of the source, for each contact
_NEIGHBOURS = 14
_LEAST_WIDTH = 0.25  # of a neighbourhood, over its length; a single scan line has no normal
_COARSE_SHARE = 0.01  # of a contact's first information, which holds the motions that the fine points leave free


@dataclass(frozen=True, eq=False)
class _Surface:
    points: np.ndarray
    normals: np.ndarray  # of either sign, and zero where unknown


def refine_jointly(layout: Layout) -> None:
    """Improve the poses within each group, on the contacts that hold it."""
    scans, groups = layout.scans, [group for group in layout.groups() if group.contacts]
    by_target = defaultdict(list)
    for group in groups:
        for contact in group.contacts.values():
            by_target[contact.target].append(contact)

    def cloud_and_spacing(scan: int) -> Iterable[Any]:
        return scans.clouds[scan].points, min(math.sqrt(scans.areas[scan] / _POINTS), 0.7)

    placed = [scan for group in groups for scan in group.scans]
    surfaces = dict(scans.work.each("Fitting normals", _surface, placed, cloud_and_spacing))
    for step, tolerance in enumerate(_TOLERANCES, start=1):

        def arguments(target: int, tolerance: float = tolerance) -> Iterable[Any]:
            contacts = [replace(contact, pose=layout.relative(contact.pair)) for contact in by_target[target]]
            sizes = [layout.voxel_size(contact.pair) for contact in contacts]
            used = [target, *(contact.source for contact in contacts)]
            return contacts, sizes, tolerance, *(scans.work.executor.share(surfaces[scan]) for scan in used)

        title = f"Refining, step {step} of {len(_TOLERANCES)}"
        tasks = scans.work.each(title, _step_all, sorted(by_target), arguments)
        stepped = {contact.pair: contact for _, contacts in tasks for contact in contacts}
        for group in groups:
            optimise(layout.poses, [stepped[pair] for pair in group.contacts], steps=1)


def _surface(points: np.ndarray, spacing: float) -> _Surface:
    tree = build_tree(downsample(points, spacing)).renumbered()
    normals, shapes = fit_normals(tree.points, tree.points, nearest(tree, tree.points, _NEIGHBOURS))
    return _Surface(tree.points, normals * (shapes[:, 1:] > _LEAST_WIDTH))


def _step_all(
    contacts: list[Contact], voxel_sizes: list[float], tolerance: float, target: _Surface, *sources: _Surface
) -> list[Contact]:
    """Each contact with one target, moved by one step of ICP and with that step's information."""
    tree, stepped = build_tree(target.points), []
    for contact, voxel_size, source in zip(contacts, voxel_sizes, sources, strict=True):
        stride = len(source.points) // _SAMPLES + 1
        points = apply_transform(contact.pose, source.points[::stride].astype(np.float64))
        near = nearest(tree, points, 1)[:, 0]
        gaps = target.points[near] - points
        close = np.einsum("ni,ni->n", gaps, gaps) < ((0.4 + 1.5 * tolerance) * voxel_size) ** 2
        points, gaps, normals = points[close], gaps[close], target.normals[near[close]]
        rotated = np.einsum("ij,nj->ni", contact.pose[:3, :3], source.normals[::stride][close])
        cosines = np.einsum("ni,ni->n", normals, rotated)
        # Along the mean of the two normals, a curved surface leaves no gap between nearby points.
        normals = (normals + np.sign(cosines)[:, None] * rotated) / np.sqrt(2 + 2 * np.abs(cosines))[:, None]
        rows = np.column_stack([np.cross(points, normals), normals, np.einsum("ni,ni->n", gaps, normals)])
        rows *= ((np.abs(cosines) > 0.8) / (1 + (rows[:, 6] / (tolerance * voxel_size)) ** 2) / voxel_size)[:, None]
        system = np.einsum("ni,nj->ij", rows, rows)
        information = system[:6, :6] + _COARSE_SHARE * contact.information + 1e-6 * np.eye(6)
        motion = small_motions(np.linalg.solve(information, system[:6, 6])[None])[0]
        stepped.append(replace(contact, pose=motion @ contact.pose, information=information))
    return stepped
