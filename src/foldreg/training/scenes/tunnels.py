"""Mines and tunnels in metres: a winding drift with side branches."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from foldreg.training.scenes.chance import Rng, heading, log_uniform, pick, sometimes
from foldreg.training.scenes.clay import Clay
from foldreg.training.scenes.clutter import thing
from foldreg.training.scenes.shapes import Mesh, angles_of, rod, rotation


class Tunnel(NamedTuple):
    fixed: list[Mesh]
    loose: list[Mesh]
    route: np.ndarray  # (N, 3) points along the middle of the drift, about a metre apart


def build_tunnel(rng: Rng) -> Tunnel:
    """The hollow is modelled as a solid: only its surface matters."""
    metres = np.array([1, 1, 0.3]) * rng.uniform(20, 32)  # to a unit of clay
    clay, half_width, half_height = Clay(blend=rng.uniform(0.01, 0.08)), rng.uniform(0.06, 0.11), rng.uniform(0.2, 0.33)
    is_arched, crown = rng.random() < 0.5, np.array([0, 0, 0.8 * half_height])

    def dig(start: np.ndarray, end: np.ndarray, width: float) -> None:
        length, turn = np.linalg.norm(end - start) / 2 + width / 2, rotation(*angles_of(end - start))
        clay.block((width, length, half_height), (start + end) / 2, turn)
        for place in np.linspace(start, end, 5 * is_arched):
            clay.ellipsoid((width, 0.4 * length + width, 0.6 * half_height), place + crown, turn)

    bends = rng.normal(0, (0, 0.02 + sometimes(rng, 0.6, 0.18), 0.02), (7, 3)).cumsum(0)
    joints = np.linspace((-0.98, 0, 0), (0.98, 0, 0), 7) + (bends - bends.mean(0)).clip(-0.6, 0.6)
    for start, end in pairwise(joints):
        dig(start, end, half_width * rng.uniform(0.85, 1.3))
    route = np.concatenate([np.linspace(a, b, 8, endpoint=False) for a, b in pairwise(joints)])
    for start in rng.choice(route, rng.integers(1, 7)):
        side = rotation(pick(rng, (0, np.pi)) + rng.normal(0, 0.35))[:, 1]
        dig(start, start + side * log_uniform(rng, 0.12, 0.9), half_width * rng.uniform(0.6, 1.3))

    rock = clay.surface().scaled(metres).rumpled(rng, 1.3, sometimes(rng, 0.85, 0.35))
    fixed, route = [rock.rumpled(rng, 4, sometimes(rng, 0.8, 0.6))], route * metres
    wall, floor = half_width * metres[1], half_height * metres[2]
    for _ in range(rng.integers(3)):  # pipes and ducts
        offset, radius = (0, 0.6 * wall * pick(rng, (-1, 1)), floor * rng.uniform(0, 0.8)), log_uniform(rng, 0.05, 0.4)
        fixed += [rod(a + offset, b + offset, radius) for a, b in pairwise(route[::4])]
    places = rng.choice(route, rng.integers(12))
    places += np.outer(rng.choice((-1, 1), len(places)), (0, 0.7 * wall, 0)) - (0, 0, floor)
    loose = [thing(rng, rng.uniform(0.5, 1.5)).turned(heading(rng)).moved(*place) for place in places]
    return Tunnel(fixed, loose, route)
