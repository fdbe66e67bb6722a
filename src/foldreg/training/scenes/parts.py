"""Made parts, as a CAD system draws them: machined, moulded, or pressed and folded from sheet."""

import numpy as np

from foldreg.training.scenes.chance import Noise, Rng, heading, log_uniform, pick, sometimes
from foldreg.training.scenes.clay import Clay
from foldreg.training.scenes.shapes import ORIGIN, Mesh, rotation


def machined_part(rng: Rng) -> Mesh:
    clay = Clay(blend=log_uniform(rng, 0.004, 0.05))
    body = np.array([rng.uniform(0.55, 0.85), rng.uniform(0.3, 0.8), log_uniform(rng, 0.06, 0.45)])
    if is_turned := rng.random() < 0.4:
        body[1] = body[0]
        clay.cylinder(body, ORIGIN)
        for _ in range(rng.integers(1, 4)):
            clay.cylinder(rng.uniform(0.12, 0.55, 3), (0, 0, rng.uniform(-0.4, 0.4)))
    else:
        clay.block(body, ORIGIN)

    additions, cuts = rng.integers(2, 8), rng.integers(1, 6)
    for carve in [False] * additions + [True] * cuts:
        half = np.array([log_uniform(rng, 0.05, 0.2 if carve else 0.35) for _ in range(3)])
        half[pick(rng, (1, 2, 2))] *= rng.uniform(1, 2.5) + carve
        centre = body * rng.uniform(-0.9, 0.9, 3)
        centre[2] = pick(rng, (-1, 1, 1)) * body[2]
        yaw, pitch = np.pi / 2 * rng.integers(2, size=2) * (rng.random() < 0.4)
        turn = rotation(yaw, pitch, sometimes(rng, 0.2, 1))
        form = pick(rng, (clay.block, clay.cylinder))
        copies = pick(rng, (1, 1, 3, 4, 6) if is_turned else (1, 1, 1, 2))
        for copy in range(copies):
            spin = rotation(2 * np.pi * copy / copies)
            form(half / (1 + 0.08 * copies), spin @ centre, spin @ turn, carve)
        if rng.random() < 0.3 and not carve:
            clay.cylinder((0.55 * half[:2].min(), 0, half[2] + 0.1), centre, turn, carve=True)
    if is_turned and rng.random() < 0.25:  # teeth or splines
        teeth = rng.integers(8, 26)
        for tooth in range(teeth):
            spin = rotation(2 * np.pi * tooth / teeth)
            clay.block((0.07, 1.5 * body[0] / teeth, body[2] + 0.05), spin[:, 0] * body[0], spin, carve=True)
    return clay.surface().scaled((1, 1, 1 - sometimes(rng, 0.35, 0.75)))


def moulded_part(rng: Rng) -> Mesh:
    """A housing or a cover: a hollow shell with ribs, bosses and openings."""
    clay = Clay(blend=log_uniform(rng, 0.005, 0.04))
    form, body = pick(rng, (clay.block, clay.block, clay.cylinder)), rng.uniform((0.6, 0.35, 0.12), (0.85, 0.8, 0.45))
    form(body, ORIGIN)
    if rng.random() < 0.5:
        form(body * (1.2, 1.2, 0) + (0, 0, 0.03), (0, 0, body[2]))
    form(body - (0.06, 0.06, 0), (0, 0, 0.06), carve=True)
    for _ in range(rng.integers(2, 9)):
        at = body * (*rng.uniform(-0.8, 0.8, 2), -1)
        rib, boss = (0.03, *rng.uniform(0.1, 0.4, 2)), rng.uniform(0.06, 0.2, 3)
        if rng.random() < 0.4:
            clay.block(rib, at + np.array([0, 0, rib[2]]), rotation(pick(rng, (0, np.pi / 2))))
        else:
            pick(rng, (clay.block, clay.cylinder))(boss, at, carve=rng.random() < 0.4)
    for _ in range(rng.integers(3)):
        at = body * (rng.uniform(-0.7, 0.7), pick(rng, (-1, 1)), 0)
        clay.cylinder(rng.uniform(0.07, 0.25, 3), at, rotation(0, np.pi / 2), carve=rng.random() < 0.5)
    return clay.surface()


def sheet_part(rng: Rng) -> Mesh:
    """A blank with holes and notches, pressed into dents or a curve, and folded along a line or two."""
    clay, half = Clay(blend=0.01), np.array([rng.uniform(0.8, 1), rng.uniform(0.35, 0.95), 0.06])
    clay.block(half, ORIGIN)
    for _ in range(rng.integers(2, 10)):
        cut = (log_uniform(rng, 0.04, 0.22), log_uniform(rng, 0.04, 0.3), 0.2)
        pick(rng, (clay.block, clay.cylinder))(cut, half * (*rng.uniform(-1, 1, 2), 0), carve=True)
    blank = clay.surface().scaled((1, 1, log_uniform(rng, 0.05, 0.6)))
    points = blank.vertices
    points[:, 2] += sometimes(rng, 0.5, 0.3) * Noise(rng, 1.2)(points * (1, 1, 0))
    for _ in range(rng.integers(5)):
        beyond = (np.abs(points[:, :2] - rng.uniform(-0.7, 0.7, 2) * half[:2]) - rng.uniform(0.02, 0.3, 2)).clip(0)
        points[:, 2] += rng.normal(0, 0.07) * (1 - np.linalg.norm(beyond, axis=1) / 0.08).clip(0)
    yaw = pick(rng, (0, 0, np.pi / 2, heading(rng)))
    blank = blank.turned(yaw)
    for line in np.sort(rng.uniform(-0.7, 0.7, rng.integers(4)))[::-1]:
        blank = _folded(blank, line, pick(rng, (-1, 1)) * pick(rng, (np.pi / 2, rng.uniform(0.3, 1.5))))
    return blank


def _folded(sheet: Mesh, line: float, angle: float) -> Mesh:
    """Turn what lies beyond x = `line` by `angle`, round a small radius."""
    x, y, z = sheet.vertices.T
    bend = 0.1
    within, radius = (x - line).clip(0, bend), bend / angle
    turn, straight = within / radius, x - line - within
    along = (radius - z) * np.sin(turn) + straight * np.cos(turn)
    across = radius - (radius - z) * np.cos(turn) + straight * np.sin(turn)
    return sheet.with_vertices(np.stack([line + along, y, across], axis=1))
