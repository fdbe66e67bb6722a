"""Scans with known results, for reports to show."""

import numpy as np

import foldreg
from foldreg.geometry.transforms import apply_transform, invert, random_motion, rigid
from foldreg.multiview.result import Alignment, Link

SURVEY = rigid(np.eye(3), [5e5, 5e6, 200])


def hills(start, points=4000, seed=0):
    """A square of rolling ground, ten a side, that begins at x = `start`."""
    x, y = np.random.default_rng(seed).uniform(0, 10, (2, points)) + np.array([[start], [0]])
    return np.column_stack([x, y, np.sin(x / 2) * np.cos(y / 3)])


def registration_of(transform, rivals=()):
    verdict, reason = ("ambiguous", "One other pose fits about as well.") if rivals else ("aligned", "")
    return foldreg.Registration(transform, verdict, reason, 0.5, 0.5, 0.01, 0.2, np.eye(6), rivals, (0, 0), 0.1)


def alignment_of(count, step=4, points=4000):
    """A row of scans at survey coordinates, each in a frame of its own and linked to the next two."""
    motions = [random_motion(np.random.default_rng(scan), 5) for scan in range(count)]
    clouds = [apply_transform(motion, hills(step * scan, points, scan)) for scan, motion in enumerate(motions)]
    poses = tuple(SURVEY @ invert(motion) for motion in motions)
    links = tuple(
        Link(scan + apart, scan, motions[scan] @ invert(motions[scan + apart]), confidence, 0.6 / apart, True, "")
        for apart, confidence in ((1, 0.99), (2, None))
        for scan in range(count - apart)
    )
    names = tuple(f"scan {scan}" for scan in range(count))
    return clouds, Alignment(names, poses, (tuple(range(count)),), poses, ("",) * count, links, 0.2, 1.0)
