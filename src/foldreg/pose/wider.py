"""A second search, where the shape that fixes the pose is small beside the scans.

Each way to search has a cheap sign that calls for it, so scans that simply share nothing are refused almost as fast.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from foldreg.executors.threads import Mapper
from foldreg.geometry.cleaning import are_outliers
from foldreg.geometry.planes import Plane, dominant_plane, fit_plane
from foldreg.geometry.scale import is_too_small
from foldreg.pose.candidates import Proposer
from foldreg.pose.copy_finder import PRESENT, CopyFinder
from foldreg.pose.excerpt import Excerpt, cut
from foldreg.pose.finishing import Finisher
from foldreg.pose.guided import beyond_reason
from foldreg.pose.objections import find_objection
from foldreg.pose.pair import Pairing
from foldreg.pose.part_search import Sketch
from foldreg.pose.planning import usual_voxel_size
from foldreg.pose.result import Answer
from foldreg.pose.verdict import NO_EVIDENCE, Judgement, failed, repeats_reason
from foldreg.scan import Scan

_MANY_OUTLIERS = 0.15  # of the area that a scan seems to cover
_MOSTLY_PLANE = 0.75
_SMALL_PART = 8.0  # the ratio of areas from which any scan may be a part of the other
_SMALL_SOLID = 1.3  # and from which a closed one may
_CLOSED = 0.8
_MOST_COPIES = 9
_FINER = (6000, 24_000)  # cells
_POINTS_IN_A_CELL = 6


@dataclass(frozen=True)
class WiderSearch:
    pair: Pairing
    propose: Proposer
    search: Callable[[Pairing, Proposer], Answer]  # the usual one
    mapper: Mapper

    def answer(self) -> Answer:
        """The usual search's answer if it is aligned, or else the first wider one that is, or else the likeliest."""
        best = self.search(self.pair, self.propose)
        if best.judgement.verdict == "aligned" or is_too_small(self.pair.moving.coverage, self.pair.fixed.coverage):
            return best
        for answer in self._answers(best):
            if answer.judgement.verdict == "aligned":
                return answer
            best = max(best, answer, key=_merit)
            if best is answer and _has_repeats(answer):  # looking elsewhere would only hide them
                break
        return best

    def _answers(self, first: Answer) -> Iterator[Answer]:
        judgement = first.judgement
        if _has_repeats(first):
            return
        yield from self._without_outliers()
        if not (judgement.is_free or judgement.reason.startswith((NO_EVIDENCE, beyond_reason(self.pair)))):
            return  # a mirror image or a scale error is a finding
        yield from self._as_a_part()
        yield from self._without_planes()
        if judgement.is_free or all(self._planes):
            yield from self._finer()

    def _without_outliers(self) -> Iterator[Answer]:
        def filtered(scan: Scan) -> Scan:
            surface = scan.surface
            if surface.triangles or are_outliers(surface.tree, surface.sample(400)).mean() < _MANY_OUTLIERS:
                return scan
            return cut(scan, surface.points[~are_outliers(surface.tree, np.arange(len(surface.points)))])

        moving, fixed = self.mapper(filtered, (self.pair.moving, self.pair.fixed))
        if moving is not self.pair.moving or fixed is not self.pair.fixed:
            clean = Excerpt.of(self.pair, moving, fixed)
            answer = self.search(clean.pair, self.propose)
            overlaps = answer.overlaps if clean.pair.is_swapped == self.pair.is_swapped else answer.overlaps[::-1]
            yield clean.answer_out(answer)._replace(overlaps=overlaps)  # outliers are no surface

    def _as_a_part(self) -> Iterator[Answer]:
        pair = self.pair
        ratio = pair.fixed.coverage.area / pair.moving.coverage.area
        if ratio < _SMALL_SOLID or (ratio < _SMALL_PART and _share_enclosed(pair.moving) < _CLOSED):
            return
        finder = CopyFinder.prepare(pair, pair.moving, self.propose.seed, self.mapper)
        found = sorted(islice(finder.copies(), _MOST_COPIES), key=lambda variants: -variants[0].log_odds)
        if not found:
            return
        answer, odds = finder.finish(found[0]), found[0][0].log_odds
        others = [variants[0].pose for variants in found[1:] if variants[0].log_odds >= PRESENT]
        if odds < PRESENT:
            yield answer._replace(judgement=failed(_UNSURE, answer.judgement.confidence))
        elif others:
            rivals = np.concatenate([pair.held(np.array(others)), answer.judgement.rivals])
            reason = f"{repeats_reason(len(rivals))} Use find to get each copy of a part."
            confidence = answer.judgement.confidence / (len(others) + 1)
            yield answer._replace(judgement=Judgement("ambiguous", reason, confidence, rivals))
        else:
            yield answer

    def _without_planes(self) -> Iterator[Answer]:
        if not any(self._planes):
            return
        scans = self.pair.moving, self.pair.fixed
        moving, fixed = (
            _off_plane(scan, plane) if plane else scan for scan, plane in zip(scans, self._planes, strict=True)
        )
        if moving is scans[0] and fixed is scans[1]:
            return
        rest = Excerpt.of(self.pair, moving, fixed)
        answer = rest.answer_out(self.search(rest.pair, self.propose))
        if answer.judgement.verdict != "failed":  # the planes have their say in the fit, and may refuse it
            finisher = Finisher(self.pair, answer.voxel_size, self.mapper)
            fit = finisher.fit(answer.pose)
            objection = find_objection(finisher, fit)
            yield finisher.answer(fit, failed(objection) if objection else answer.judgement)

    def _finer(self) -> Iterator[Answer]:
        for cells in _FINER:
            finer, has_detail = (
                replace(self.propose, cells=cells),
                len(self.pair.moving.points) > _POINTS_IN_A_CELL * cells,
            )
            if has_detail and finer(self.pair, self.mapper).scores[0] > 0:  # judging so many cells is slow
                yield self.search(self.pair, finer)

    @cached_property
    def _planes(self) -> list[Plane | None]:
        """For the moving scan and the fixed one, the plane that is nearly all of it at the usual voxel size."""

        def plane_of(scan: Scan) -> Plane | None:
            size = usual_voxel_size(scan)
            sketch = Sketch.of(scan.surface.points[scan.surface.sample(20_000)] / size)
            plane, is_on = dominant_plane(sketch.points, sketch.normals, 0.5)
            return Plane(plane.point * size, plane.normal) if is_on.mean() > _MOSTLY_PLANE else None

        return list(self.mapper(plane_of, (self.pair.moving, self.pair.fixed)))


_UNSURE = f"{NO_EVIDENCE} The smaller scan may be hidden or missing in the larger one."


def _has_repeats(answer: Answer) -> bool:
    return answer.judgement.verdict == "ambiguous" and not answer.judgement.is_free


def _merit(answer: Answer) -> tuple[bool, bool, float]:
    return _has_repeats(answer), answer.judgement.verdict == "ambiguous", answer.judgement.confidence


def _off_plane(scan: Scan, plane: Plane) -> Scan:
    """Without the points that lie within the plane's own scatter of it."""
    samples = scan.surface.points[scan.surface.sample(3000)]
    for _ in range(4):
        heights = np.abs(plane.heights(samples))
        plane = fit_plane(samples[heights <= np.median(heights)])
    scatter = max(1.5 * float(np.median(np.abs(plane.heights(samples)))), scan.surface.noise)
    return cut(scan, scan.points[np.abs(plane.heights(scan.points)) > 6 * scatter])


def _share_enclosed(scan: Scan) -> float:
    """The share of a scan's surface that has more of it straight behind or before: all of a solid, little of a view."""
    surface = scan.surface
    probes, others = surface.planes(surface.sample(60)), surface.points[surface.sample(1500)]
    spacing, offsets = np.sqrt(surface.area / len(others)), others - probes.points[:, None]
    heights = np.abs(np.vecdot(offsets, probes.normals[:, None]))
    is_in_line = np.vecdot(offsets, offsets) - heights**2 < spacing**2
    return 1.0 if surface.triangles else float((is_in_line & (heights > spacing)).any(axis=1).mean())
