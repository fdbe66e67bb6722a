"""A pair cut down to the points that matter, and the way back from its poses to those of the whole scans."""

from dataclasses import dataclass, replace

import numpy as np

from foldreg.geometry.cleaning import FEWEST_POINTS, MOST_SAMPLED
from foldreg.geometry.downsampling import distinct
from foldreg.geometry.scale import measure_coverage
from foldreg.geometry.transforms import apply_transform, invert, translation
from foldreg.pose.pair import Pairing
from foldreg.pose.result import Answer
from foldreg.scan import Scan

_MUCH_LARGER = 4.0  # times the area
_MARGIN = 1.25  # times the smaller scan's radius


def cut(scan: Scan, points: np.ndarray) -> Scan:
    """The scan with only these of its centred points, about their own centre. Too few leave it as it is."""
    if not FEWEST_POINTS <= len(points) < len(scan.points):
        return scan
    middle = np.array([(column.min() + column.max()) / 2 for column in points.T])
    points, place = points - middle, {"centre": scan.centre + middle, "triplets": scan.triplets - middle}
    return replace(scan, points=points, coverage=measure_coverage(points), cloud=None, **place)


def in_ball(scan: Scan, middle: np.ndarray, radius: float) -> Scan:
    """What lies within `radius` of a centred place. A cloud that was too large to use whole gives all that it has."""

    def inside(points: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return points[np.einsum("ni,ni->n", points - centre, points - centre) < radius**2]

    if scan.cloud is None or scan.cloud.faces is not None or len(scan.cloud.points) <= MOST_SAMPLED:
        return cut(scan, inside(scan.points, middle))
    blocks = np.array_split(scan.cloud.points, len(scan.cloud.points) // MOST_SAMPLED)
    points = np.concatenate([inside(block, middle + scan.centre) for block in blocks])
    is_kept = points.any(axis=1) & (np.random.default_rng(0).random(len(points)) * len(points) < 0.9 * MOST_SAMPLED)
    return cut(scan, distinct(points[is_kept]) - scan.centre)


def radius_of(scan: Scan) -> float:
    """About its centre."""
    return float(np.sqrt(np.einsum("ni,ni->n", scan.points, scan.points).max()))


@dataclass(frozen=True)
class Excerpt:
    """`pair` is cut from `whole`. Its scans have other centres, and the other one may be the moving one."""

    whole: Pairing
    pair: Pairing

    @classmethod
    def of(cls, whole: Pairing, moving: Scan, fixed: Scan) -> Excerpt:
        """From what is kept of the whole pair's moving scan and of its fixed one."""
        source, target = (fixed, moving) if whole.is_swapped else (moving, fixed)
        guess = whole.guess
        if guess is not None:
            guess = translation(whole.target.centre - target.centre) @ guess
            guess = guess @ translation(source.centre - whole.source.centre)
        return cls(whole, replace(whole, source=source, target=target, guess=guess))

    def poses_out(self, poses: np.ndarray) -> np.ndarray:
        before, after = self._offsets()
        return translation(after) @ (invert(poses) if self._is_turned else poses) @ translation(-before)

    def poses_in(self, poses: np.ndarray) -> np.ndarray:
        before, after = self._offsets()
        poses = translation(-after) @ poses @ translation(before)
        return invert(poses) if self._is_turned else poses

    def answer_out(self, answer: Answer) -> Answer:
        """For the whole pair, taking what was cut away to be no part of the overlap."""
        if self.pair.source is self.whole.source and self.pair.target is self.whole.target:
            return answer
        precision = answer.precision.moved(invert(answer.pose)) if self._is_turned else answer.precision
        overlaps = answer.overlaps[::-1] if self._is_turned else answer.overlaps
        first, second = (min(kept.coverage.area / scan.coverage.area, 1) for kept, scan in self._sides())
        return answer._replace(
            pose=self.poses_out(answer.pose),
            judgement=answer.judgement._replace(rivals=self.poses_out(answer.judgement.rivals)),
            overlaps=(overlaps[0] * first, overlaps[1] * second),
            precision=precision.moved(translation(self._offsets()[1])),
        )

    @property
    def _is_turned(self) -> bool:
        return self.pair.is_swapped != self.whole.is_swapped

    def _sides(self) -> list[tuple[Scan, Scan]]:
        """What is kept of the whole pair's moving scan, with that scan; then the same for the fixed one."""
        sides = [(self.pair.source, self.whole.source), (self.pair.target, self.whole.target)]
        return sides[::-1] if self.whole.is_swapped else sides

    def _offsets(self) -> list[np.ndarray]:
        return [kept.centre - scan.centre for kept, scan in self._sides()]


def around_guess(pair: Pairing) -> Excerpt:
    """Of a map that is much larger than the source, only what the source can reach within the user's bound."""
    source, target, within = pair.source, pair.target, pair.prior.within
    is_map = target.coverage.area > _MUCH_LARGER * source.coverage.area and (
        target.cloud is None or target.cloud.faces is None
    )
    if pair.guess is None or not within or not is_map:
        return Excerpt(pair, pair)
    # No pose within the bound moves the source's centroid by more than the bound.
    centroid = source.points.mean(axis=0)
    radius = _MARGIN * np.linalg.norm(source.points - centroid, axis=1).max() + within
    return Excerpt.of(pair, source, in_ball(target, apply_transform(pair.guess, centroid[None])[0], radius))
