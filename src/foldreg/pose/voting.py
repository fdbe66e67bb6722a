"""Point pair voting (Drost, Ulrich, Navab and Ilic, CVPR 2010): poses of a part that need no descriptor.

Each scene point in turn is taken to lie on the part. Its pairs with the points around it look up like pairs of the
part, and vote for which point of the part it is and for the rotation about its normal. Normals have no sign here: each
point of the part is listed once for each side.
"""

from typing import NamedTuple

import numpy as np

from foldreg.executors.threads import Mapper
from foldreg.geometry.compiled import inlined, kernel
from foldreg.geometry.neighbours import build_tree, within
from foldreg.geometry.planes import diameter
from foldreg.geometry.transforms import invert, unit

_ANGLES = 30  # steps in a full turn
_STEP = 2 * np.pi / _ANGLES
_HALF, _QUARTER = _ANGLES // 2 + 1, _ANGLES // 4 + 1
_MOST_ALIKE = 150  # pairs with one key; more would cost time and tell little
_REACH = 0.7  # of the part's diameter
_AT_ONCE = 128


class PairTable(NamedTuple):
    """The part's pairs, sorted by key: those of key k are rows `starts[k]:starts[k + 1]`."""

    frames: np.ndarray  # (2N, 4, 4) at each point, with x along its normal
    starts: np.ndarray
    slots: np.ndarray  # the first point's number times 2 * _ANGLES, plus the steps from its frame's y to the second
    spacing: float
    reach: float


def build_pair_table(points: np.ndarray, normals: np.ndarray, spacing: float) -> PairTable:
    """From a few hundred (N, 3) points of the part, about `spacing` apart."""
    points, normals = points.astype(np.float64), normals.astype(np.float64)
    frames, reach = _frames(np.vstack([points, points]), np.vstack([normals, -normals])), _REACH * diameter(points)
    keys, angles = np.empty((2, len(frames), len(points)), np.int32)
    _describe_all(frames, points, normals, spacing, reach, keys, angles)
    slots = np.arange(len(frames), dtype=np.int32)[:, None] * (2 * _ANGLES) + angles
    keys, slots = keys[keys >= 0], slots[keys >= 0]
    key_count = (int(reach / spacing) + 1) * _HALF * _QUARTER**2
    kept = np.random.default_rng(0).random(len(keys)) * np.bincount(keys, minlength=key_count)[keys] < _MOST_ALIKE
    keys, slots = keys[kept], slots[kept]
    starts = np.concatenate([[0], np.cumsum(np.bincount(keys, minlength=key_count))])
    return PairTable(frames, starts, slots[np.argsort(keys, kind="stable")], spacing, reach)


def vote(
    table: PairTable, points: np.ndarray, normals: np.ndarray, voters: np.ndarray, mapper: Mapper = map
) -> tuple[np.ndarray, np.ndarray]:
    """For each of the rows `voters` of a scene's (N, 3) points, the likeliest pose of the part, and its votes."""
    points, normals = points.astype(np.float64), normals.astype(np.float64)
    tree = build_tree(points)

    def some(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        frames, best = _frames(points[rows], normals[rows]), np.empty((len(rows), 3), np.int32)
        around = within(tree, points[rows], table.reach)
        scratch = np.empty(len(table.frames) * 2 * _ANGLES, np.uint16), np.empty(len(table.starts), np.uint32)
        _vote(frames, *around, points, normals, table.starts, table.slots, table.spacing, table.reach, *scratch, best)
        turns, angles = np.tile(np.eye(4), (len(rows), 1, 1)), -_STEP * best[:, 1]
        turns[:, 1, 1] = turns[:, 2, 2] = np.cos(angles)
        turns[:, 2, 1], turns[:, 1, 2] = np.sin(angles), -np.sin(angles)
        return frames @ turns @ invert(table.frames[best[:, 0]]), best[:, 2]

    poses, votes = zip(*mapper(some, np.array_split(voters, len(voters) // _AT_ONCE + 1)), strict=True)
    return np.concatenate(poses), np.concatenate(votes)


def _frames(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    frames, normals = np.tile(np.eye(4), (len(points), 1, 1)), unit(normals)
    across = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)]))
    frames[:, :3] = np.stack([normals, across, np.cross(normals, across), points], axis=2)
    return frames


@inlined
def _describe(
    frames: np.ndarray, i: int, points: np.ndarray, normals: np.ndarray, j: int, spacing: float, reach: float
) -> tuple[int, int]:
    """A pair's key, and its angle in steps about the first normal. The key is -1 for a pair that tells nothing."""
    dx, dy, dz = points[j, 0] - frames[i, 0, 3], points[j, 1] - frames[i, 1, 3], points[j, 2] - frames[i, 2, 3]
    length = np.sqrt(dx * dx + dy * dy + dz * dz)
    if length < spacing or length >= reach:
        return -1, 0
    first = (dx * frames[i, 0, 0] + dy * frames[i, 1, 0] + dz * frames[i, 2, 0]) / length
    second = abs(dx * normals[j, 0] + dy * normals[j, 1] + dz * normals[j, 2]) / length
    between = abs(frames[i, 0, 0] * normals[j, 0] + frames[i, 1, 0] * normals[j, 1] + frames[i, 2, 0] * normals[j, 2])
    if between > 0.98 and abs(first) < 0.1:  # on one plane
        return -1, 0
    # Right angles, which made things are full of, fall in the middle of a step.
    key = int(length / spacing) * _HALF + int(np.arccos(0.9999 * first) / _STEP)
    key = (key * _QUARTER + int(np.arccos(0.9999 * second) / _STEP)) * _QUARTER + int(
        np.arccos(0.9999 * between) / _STEP
    )
    y = dx * frames[i, 0, 1] + dy * frames[i, 1, 1] + dz * frames[i, 2, 1]
    z = dx * frames[i, 0, 2] + dy * frames[i, 1, 2] + dz * frames[i, 2, 2]
    return key, int((np.arctan2(z, y) + np.pi) / _STEP) % _ANGLES


@kernel
def _describe_all(
    frames: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    spacing: float,
    reach: float,
    keys: np.ndarray,
    angles: np.ndarray,
) -> None:
    for i in range(len(frames)):
        for j in range(len(points)):
            keys[i, j], angles[i, j] = _describe(frames, i, points, normals, j, spacing, reach)


@kernel
def _vote(
    frames: np.ndarray,
    firsts: np.ndarray,
    members: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    starts: np.ndarray,
    slots: np.ndarray,
    spacing: float,
    reach: float,
    tally: np.ndarray,
    voted: np.ndarray,
    best: np.ndarray,
) -> None:
    """Fills `best` with a point of the part, the steps about its normal, and the votes."""
    for i in range(len(frames)):
        tally[:] = 0
        voted[:] = 0
        for member in range(firsts[i], firsts[i + 1]):
            key, angle = _describe(frames, i, points, normals, members[member], spacing, reach)
            if key < 0 or voted[key] >> angle & 1:  # like pairs vote once (Hinterstoisser et al., ECCV 2016)
                continue
            voted[key] |= 1 << angle
            for row in range(starts[key], starts[key + 1]):
                tally[np.uint32(slots[np.uint32(row)] + _ANGLES - angle)] += 1
        most, winner = np.uint16(0), 0
        for point in range(len(tally) // (2 * _ANGLES)):
            at, top = point * 2 * _ANGLES, np.uint16(0)
            for step in range(_ANGLES):
                top = max(top, np.uint16(tally[np.uint32(at + step)] + tally[np.uint32(at + step + _ANGLES)]))
            if top > most:
                most, winner = top, point
        best[i, 0], best[i, 1], best[i, 2] = winner, 0, most
        for step in range(_ANGLES):
            if tally[winner * 2 * _ANGLES + step] + tally[(winner * 2 + 1) * _ANGLES + step] == most:
                best[i, 1] = step
