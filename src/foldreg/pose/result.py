"""What `register` and `refine` return."""

import time
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from foldreg.geometry.transforms import apply_transform, invert, rotation_degrees, scale_of, translation
from foldreg.pose.information import Library, Precision, about, for_library, marginal
from foldreg.pose.motion import FREEDOMS
from foldreg.pose.pair import Pairing
from foldreg.pose.verdict import Judgement, Verdict


class Movement(NamedTuple):
    """How far the source's own centre moved, and by what angle the source turned."""

    distance: float
    degrees: float


@dataclass(frozen=True, eq=False, repr=False)
class Registration:
    """The pose of one scan in another, and how far it can be trusted. Lengths are in the target's units.

    Attributes:
        transform: 4x4 float64 that takes source points into the target, both in their own coordinates. It is the
            best guess whatever the verdict.
        verdict: "aligned", "ambiguous" (the geometry allows other poses) or "failed" (no pose has enough evidence).
        reason: a sentence on why the verdict is not "aligned"; empty where it is.
        confidence: the probability that `transform` is right.
        overlap: the larger of `overlaps`.
        rmse: the root mean square distance of the scans' own points from the other's surface, where they lie on it.
            With `refine=False` it is measured at the spacing of `voxel_size`.
        voxel_size: the spacing at which the search last compared the scans.
        information: 6x6 inverse covariance of a small motion (rotations about x, y, z in radians, then translations)
            applied after `transform`, about the target's origin. For a pose graph, see `information_for`.
        rivals: other 4x4 poses that fit about as well, where the verdict is "ambiguous".
        ignored_points: invalid and withheld returns left out of the source and of the target.
        seconds: time that the call took.
        overlaps: the share of the source's surface that lies on the target, and of the target's on the source.
        uncertainty: one standard deviation of the pose, as the root mean square movement of the source's points. It is
            infinite where a motion is left free.
        scale, scale_uncertainty: the factor by which `transform` enlarges the source, and its standard deviation.
        moved: the `distance` that the source's centre moved, and the `degrees` by which the source turned.
        centre, centred_information: the middle of the overlap in the target, and `information` about that point, which
            stays well conditioned at survey coordinates.
    """

    transform: np.ndarray
    verdict: Verdict
    reason: str
    confidence: float
    overlap: float
    rmse: float
    voxel_size: float
    information: np.ndarray
    rivals: tuple[np.ndarray, ...]
    ignored_points: tuple[int, int]
    seconds: float
    overlaps: tuple[float, float] = (0.0, 0.0)
    uncertainty: float = np.inf
    scale: float = 1.0
    scale_uncertainty: float = 0.0
    moved: Movement = field(default=Movement(0.0, 0.0))
    centre: np.ndarray = field(default_factory=lambda: np.zeros(3))
    centred_information: np.ndarray = field(default_factory=lambda: np.zeros((6, 6)))

    def __repr__(self) -> str:
        return (
            f"Registration({self.verdict}, confidence {self.confidence:.2f}, overlap {self.overlap:.0%}, rmse "
            f"{self.rmse:.3g}, moved {self.moved.distance:.4g} and {self.moved.degrees:.4g} degrees"
            + (f", scale {self.scale:.6g}" if self.scale != 1 else "")
            + (f": {self.reason})" if self.reason else ")")
        )

    def information_for(self, library: Library, origin: Any = (0.0, 0.0, 0.0)) -> np.ndarray:
        """The 6x6 matrix that "open3d", "gtsam" or "g2o" takes for an edge that measures `transform`.

        All three measure the error in the source's frame. `origin` is the point of the source that the graph's node
        stands for: at survey coordinates, pass the offset that you took off the source's points.
        """
        frame = self.transform @ translation(np.asarray(origin, np.float64))
        frame[:3, :3] /= scale_of(frame)
        return for_library(about(self.centred_information, self.centre, frame), library)

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain numbers, strings and lists, ready for JSON, in which an infinite uncertainty is None."""
        plain = {field.name: np.asarray(getattr(self, field.name)).tolist() for field in fields(self)}
        return {name: None if value == np.inf else value for name, value in plain.items()}


class Answer(NamedTuple):
    """A judged pose between the centred scans. Its `precision` is in the fixed scan's frame."""

    pose: np.ndarray
    judgement: Judgement
    voxel_size: float = 0.0
    rmse: float = 0.0
    overlaps: tuple[float, float] = (0.0, 0.0)  # the moving scan's, then the fixed one's
    precision: Precision = Precision(np.zeros((7, 7)), np.zeros(3))


def conclude(pair: Pairing, answer: Answer, started: float) -> Registration:
    """The result in the caller's own coordinates."""
    pose, judgement, precision = answer.pose, answer.judgement, answer.precision
    transforms = pair.transforms(np.concatenate([pose[None], judgement.rivals]))
    if pair.is_swapped:
        pose = invert(pose)
        precision = precision.moved(pose)
    points, middle = (
        pair.source.sparse_points,
        np.einsum("ni->i", pair.source.points) / len(pair.source.points),
    )
    uncertainty, scale_uncertainty = precision.spread(apply_transform(pose, points), FREEDOMS[pair.prior.motion])
    centre, is_scaled = pair.target.centre + precision.pivot, pair.prior.motion == "similarity"
    information = marginal(precision.information) if is_scaled else precision.information[:6, :6]
    was_at = (middle + pair.source.centre) / pair.source.factors[:3] if is_scaled else middle + pair.source.centre
    distance = np.linalg.norm(apply_transform(pose, middle[None])[0] + pair.target.centre - was_at)
    scale = float(pair.source.factors[0] * (scale_of(pose) if is_scaled else 1))
    return Registration(
        transform=transforms[0],
        verdict=judgement.verdict,
        reason=judgement.reason,
        confidence=judgement.confidence,
        overlap=max(answer.overlaps),
        rmse=answer.rmse,
        voxel_size=answer.voxel_size,
        information=about(information, centre, np.eye(4)),
        rivals=tuple(transforms[1:]),
        ignored_points=(pair.source.invalid, pair.target.invalid),
        seconds=time.perf_counter() - started,
        overlaps=answer.overlaps[::-1] if pair.is_swapped else answer.overlaps,
        uncertainty=uncertainty,
        scale=scale,
        scale_uncertainty=scale * scale_uncertainty,
        moved=Movement(float(distance), rotation_degrees(pose)),
        centre=centre,
        centred_information=information,
    )
