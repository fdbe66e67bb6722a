"""Generated scenes and the virtual scanners that look at them. Scenes have z up, and large ones are in metres."""

import numpy as np

from foldreg.training.scenes import surveys
from foldreg.training.scenes.scanners import SimulatedScan

__all__ = ["KINDS", "SimulatedScan", "generate_scans"]

_SURVEYS = {
    "room": surveys.survey_room,
    "building": surveys.survey_building,
    "hall": surveys.survey_hall,
    "tunnel": surveys.survey_tunnel,
    "street": surveys.survey_street,
    "country": surveys.survey_country,
    "object": surveys.survey_object,
    "table": surveys.survey_table,
}
KINDS = tuple(_SURVEYS)

_FEWEST_POINTS = 1500
_MOST_ATTEMPTS = 30


def generate_scans(kind: str, rng: np.random.Generator) -> list[SimulatedScan]:
    """Six to ten scans of one fresh scene, all in the scene's frame."""
    if kind not in _SURVEYS:
        raise ValueError(f"unknown kind of scene {kind!r}; choose from {', '.join(KINDS)}")
    count = int(rng.integers(6, 11))
    while True:  # now and then a scene leaves the scanner nowhere to stand or nothing to see
        scans = []
        for _, scan in zip(range(_MOST_ATTEMPTS), _SURVEYS[kind](rng), strict=False):
            if len(scan.points) >= _FEWEST_POINTS:
                scans.append(scan)
            if len(scans) == count:
                return scans
