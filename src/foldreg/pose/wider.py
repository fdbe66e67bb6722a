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
from foldreg.geometry.sketch import Sketch
from foldreg.pose.candidates import Proposer
from foldreg.pose.copy_finder import CopyFinder, is_solid
from foldreg.pose.excerpt import Excerpt, cut
from foldreg.pose.finishing import Finisher
from foldreg.pose.guided import beyond_reason
from foldreg.pose.objections import find_objection
from foldreg.pose.pair import Pairing
from foldreg.pose.planning import usual_voxel_size
from foldreg.pose.result import Answer
from foldreg.pose.support import measure_support
from foldreg.pose.verdict import NO_EVIDENCE, NO_RIVALS, TRUSTED_ODDS, Judgement, failed, repeats_reason
from foldreg.scan import Scan

_MANY_OUTLIERS = 0.15  # of the area that a scan seems to cover
_MOSTLY_PLANE = 0.75
_SMALL_PART = 8.0  # the ratio of areas from which any scan may be a part of the other
_SMALL_SOLID = 1.3  # and from which a closed one may
_SPECK = 40.0
_MOST_COPIES = 9
_SHARP = 0.01  # voxels of noise, under which finer voxels may show much more
_FINER = (6000, 24_000)  # cells
_FINALISTS = 6
_POINTS_IN_A_CELL = 6


@dataclass(frozen=True)
class WiderSearch:
    pair: Pairing
    propose: Proposer
    search: Callable[[Pairing, Proposer], Answer]  # the usual one
    mapper: Mapper

    def answer(self) -> Answer:
        """The first answer that is aligned, or else the likeliest."""
        pair, early = self.pair, None
        if is_too_small(pair.moving.coverage, pair.fixed.coverage):
            return self.search(pair, self.propose)
        if self._is_part_first():
            early = list(self._as_a_part(NO_RIVALS))
            if early and (early[0].judgement.verdict == "aligned" or _has_repeats(early[0])):
                return early[0]
        best = self.search(pair, self.propose)
        if best.judgement.verdict == "aligned" or _has_repeats(best):
            return best
        for answer in self._answers(best, early):
            if answer.judgement.verdict == "aligned" or _has_repeats(answer):  # looking elsewhere would hide repeats
                return answer
            best = max(best, answer, key=lambda one: (one.judgement.verdict == "ambiguous", one.judgement.confidence))
        return best

    def _answers(self, first: Answer, as_a_part: list[Answer] | None) -> Iterator[Answer]:
        judgement = first.judgement
        yield from self._without_outliers()
        if not (judgement.is_free or judgement.reason.startswith((NO_EVIDENCE, beyond_reason(self.pair)))):
            return  # a mirror image or a scale error is a finding
        yield from self._as_a_part(first.pose[None]) if as_a_part is None else as_a_part
        yield from self._without_planes()
        if judgement.is_free or any(self._planes) or self.pair.moving.surface.noise < _SHARP * first.voxel_size:
            yield from self._finer()

    @property
    def _ratio(self) -> float:
        return self.pair.fixed.coverage.area / self.pair.moving.coverage.area

    def _is_part_first(self) -> bool:
        """Whether the usual search would be slow and unsure, as it is for a speck of a scan that it does not place at
        once, or for a solid that is mostly out of sight."""
        if self._ratio < _SMALL_PART:
            return False
        return is_solid(self.pair.moving) or (
            self._ratio > _SPECK and not self.propose.is_sure_at_once(self.pair, self.mapper)
        )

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

    def _as_a_part(self, hints: np.ndarray) -> Iterator[Answer]:
        pair = self.pair
        if self._ratio < _SMALL_SOLID or (self._ratio < _SMALL_PART and not is_solid(pair.moving)):
            return
        finder = CopyFinder.prepare(pair, pair.moving, self.propose.model, self.propose.seed, self.mapper)
        found = sorted(islice(finder.copies(hints), _MOST_COPIES), key=lambda variants: -variants[0].log_odds)
        if not found:
            return
        answer, odds = finder.finish(found[0]), found[0][0].log_odds
        others = [variants[0].pose for variants in found[1:] if variants[0].log_odds >= TRUSTED_ODDS]
        if odds < TRUSTED_ODDS:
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
        """The ranker never met so many cells, so here the scans' own points decide between its first few poses."""
        for cells in (cells for cells in _FINER if len(self.pair.moving.points) > _POINTS_IN_A_CELL * cells):
            ranking = replace(self.propose, cells=cells)(self.pair, self.mapper)
            size = ranking.attempt.frame.voxel_size
            finisher = Finisher(self.pair, size, self.mapper)
            fits = self.mapper(finisher.fit, ranking.poses[self.pair.admits(ranking.poses, 3 * size)][:_FINALISTS])
            judged = [(fit, measure_support(fit, finisher.refiner)) for fit in fits if finisher.is_allowed(fit)]
            if not (held := [(fit, support) for fit, support in judged if support.is_conclusive]):
                continue
            fit, support = held[0]
            poses = np.array([finisher.pose(one) for one, _ in held])
            rivals = poses[ranking.attempt.distinct(poses)][1:]
            confidence = float(1 / (1 + np.exp(-support.log_odds))) / (len(rivals) + 1)
            if objection := find_objection(finisher, fit):
                yield finisher.answer(fit, failed(objection))
            elif len(rivals):
                yield finisher.answer(fit, Judgement("ambiguous", repeats_reason(len(rivals)), confidence, rivals))
            else:
                yield finisher.answer(fit, Judgement("aligned", "", confidence, rivals))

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


def _off_plane(scan: Scan, plane: Plane) -> Scan:
    """Without the points that lie within the plane's own scatter of it."""
    samples = scan.surface.points[scan.surface.sample(3000)]
    for _ in range(4):
        heights = np.abs(plane.heights(samples))
        plane = fit_plane(samples[heights <= np.median(heights)])
    scatter = max(1.5 * float(np.median(np.abs(plane.heights(samples)))), scan.surface.noise)
    return cut(scan, scan.points[np.abs(plane.heights(scan.points)) > 6 * scatter])
