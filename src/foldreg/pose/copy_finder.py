"""Every copy of a part in a scene. Each point of the scene belongs to one copy at the most."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from foldreg.executors.threads import Mapper
from foldreg.geometry.planes import diameter
from foldreg.geometry.transforms import distinct_poses, invert, pose_distances
from foldreg.model import Model
from foldreg.pose.contradiction import refutations
from foldreg.pose.excerpt import Excerpt, in_ball, radius_of
from foldreg.pose.finishing import Finisher
from foldreg.pose.likeness import Likeness
from foldreg.pose.pair import Pairing
from foldreg.pose.part_search import PartSearch
from foldreg.pose.pieces import places_of_piece
from foldreg.pose.presence import Inspector, Presence
from foldreg.pose.result import Answer
from foldreg.pose.verdict import NO_RIVALS, TRUSTED_ODDS, Judgement, repeats_reason
from foldreg.scan import Scan

_GLANCED = 30  # in each turn
_AT_ONE_PLACE = 3  # of those
_INSPECTED = 6, 30  # of those, at the least and at the most
_MOST_REFUSED = 3  # after a closer look, in each turn
EVIDENT = 6.5  # log-odds that no disagreement of the descriptors would bring under `TRUSTED_ODDS`
_MOST_VARIANTS = 24
_LEAD = 2.5  # log-odds by which a pose outdoes another of the same copy
_AREA_WEIGHT = 8.0  # this and the next are set by hand
_PILE_WEIGHT = 0.6  # among many copies, the next thing is likelier to be one too
_MOST_TAKEN = 0.3  # of a copy's points, by better copies
_ENCLOSED = 0.75
_FOLIAGE = 0.004  # noise over the square root of the area; leaves are in line with others too
_FREE = "The part, as far as the scene shows it, is free to slide or turn."


@dataclass(frozen=True)
class CopyFinder:
    """`part` is one of the pair's scans. A Presence's pose takes it into the other, and an Answer's is the pair's."""

    pair: Pairing
    part: Scan
    scene: Scan
    search: PartSearch
    inspector: Inspector
    model: Model
    mapper: Mapper

    @classmethod
    def prepare(cls, pair: Pairing, part: Scan, model: Model, seed: int, mapper: Mapper) -> CopyFinder:
        scene = pair.fixed if part is pair.moving else pair.moving
        search = PartSearch.prepare(part, scene, seed, mapper)
        return cls(pair, part, scene, search, Inspector.prepare(part, scene, search), model, mapper)

    def copies(self, hints: np.ndarray = NO_RIVALS) -> Iterator[list[Presence]]:
        """For each copy, the poses that it may have, best first. The last item may be the best of what is no copy.

        `hints` are poses of the pair to try beside those voted for.
        """
        hints = hints if self.pair.guess is None else np.concatenate([self.pair.start[None], hints])
        is_taken = np.zeros(len(self.search.scene.points), np.bool_)
        doubted, found = NO_RIVALS, 0
        for turn in count():
            poses, _ = self.search.candidates(is_taken, turn, self._admits, self.mapper)
            if len(hints) and not turn:
                poses = np.concatenate([self.search.improved(self._turned(hints), is_taken, map)[0], poses])
            was_taken, refused = is_taken.copy(), list[Presence]()
            for presence in self._inspect(self._promising(self._apart_from(doubted, poses))):
                prior = _PILE_WEIGHT * np.log(max(found, 1))
                if len(refused) >= _MOST_REFUSED + found // 2 or (refused and presence.log_odds < TRUSTED_ODDS - _LEAD):
                    break
                if _is_new(presence, is_taken):
                    variants = self._closer_look(presence, poses, is_taken)
                    variants = [one._replace(log_odds=one.log_odds + prior) for one in variants]
                    if variants[0].log_odds < TRUSTED_ODDS:
                        refused.append(variants[0])
                        doubted = np.concatenate([doubted, [one.pose for one in (presence, *variants)]])
                    else:
                        is_taken[variants[0].rows], found = True, found + 1
                        yield variants
            if not is_taken.any() and (pieces := self._as_a_piece(poses)):
                yield from pieces
                return
            if (is_taken == was_taken).all():
                if refused:
                    yield [max(refused, key=lambda one: one.log_odds)]
                return

    def shortlist(self) -> np.ndarray:
        """The poses that are worth inspecting after one round of votes."""
        nothing = np.zeros(len(self.search.scene.points), np.bool_)
        return self._promising(self.search.candidates(nothing, 0, self._admits, self.mapper)[0])

    def likeliest(self) -> Presence | None:
        """The best of the shortlist, by shape alone."""
        return next(iter(self._inspect(self.shortlist())), None)

    def finish(self, variants: list[Presence]) -> Answer:
        """Finish one copy on the scans' own points, which may rule out all its poses but one."""
        pair, size, first = self.pair, self.search.frame.voxel_size, variants[0]
        scene = in_ball(self.scene, first.pose[:3, 3], self._reach)
        nearby = Excerpt.of(pair, *((self.part, scene) if self.part is pair.moving else (scene, self.part)))
        finisher = Finisher(nearby.pair, size, self.mapper)
        starts = nearby.poses_in(self._turned(np.array([one.pose for one in variants])))
        fits = list(self.mapper(finisher.quick_fit, starts))
        if len(fits) > 1:
            refuted = refutations(fits, finisher.refiner)[0].any(axis=0)
            fits = [fits[index] for index in np.flatnonzero(~refuted)] or fits
        poses = np.array([finisher.pose(fit) for fit in fits])
        kept = distinct_poses(poses, nearby.pair.moving.sparse_points, size)
        if pair.guess is not None:
            kept.sort(key=lambda index: nearby.pair.distances(poses[[index]], nearby.pair.start[None]).item())
        chance = float(1 / (1 + np.exp(-first.log_odds)))
        if first.is_free and not pair.prior.narrows:
            judgement = Judgement("ambiguous", _FREE, chance / max(len(kept), 2), poses[kept[1:]], is_free=True)
        elif len(kept) > 1:
            judgement = Judgement("ambiguous", repeats_reason(len(kept) - 1), chance / len(kept), poses[kept[1:]])
        else:
            judgement = Judgement("aligned", "", chance, NO_RIVALS)
        return nearby.answer_out(finisher.answer(fits[kept[0]], judgement))

    def _as_a_piece(self, poses: np.ndarray) -> list[list[Presence]]:
        if is_solid(self.part):
            return []
        poses, lead = places_of_piece(poses[:_GLANCED], self.inspector.refiner, self.mapper)
        copies: list[list[Presence]] = []
        for presence in self._inspect(poses):
            presence = presence._replace(log_odds=TRUSTED_ODDS + lead)
            same = [copy for copy in copies if np.isin(presence.rows, copy[0].rows).mean() > _MOST_TAKEN]
            if same:
                same[0].append(presence)
            else:
                copies.append([presence])
        return copies

    @cached_property
    def _symmetries(self) -> np.ndarray:
        return self.search.symmetries(self.mapper)[: 2 * _MOST_VARIANTS]

    @cached_property
    def _reach(self) -> float:
        return 1.3 * radius_of(self.part)

    @cached_property
    def _near(self) -> float:
        """Poses that put the part's centre this close together are taken to be of one copy."""
        return 0.2 * diameter(self.search.part.points) * self.search.frame.voxel_size

    def _turned(self, poses: np.ndarray) -> np.ndarray:
        """From poses of the part to those of the pair, or back."""
        return poses if self.part is self.pair.moving else invert(poses)

    def _admits(self, poses: np.ndarray, voxels: float = 4.0) -> np.ndarray:
        return self.pair.admits(self._turned(poses), voxels * self.search.frame.voxel_size)

    def _apart_from(self, others: np.ndarray, poses: np.ndarray) -> np.ndarray:
        gaps = pose_distances(poses, others, self.part.sparse_points).min(axis=1, initial=np.inf)
        return poses[gaps > 2 * self.search.frame.voxel_size]

    def _spread(self, poses: np.ndarray) -> np.ndarray:
        """The first few poses, so that one symmetric copy does not crowd out the others."""
        is_near = np.linalg.norm(poses[:, None, :3, 3] - poses[None, :, :3, 3], axis=2) < self._near
        # A large scene has more places at which the part fits by chance.
        wanted = _GLANCED + min(2 * len(self.search.scene.cells) // len(self.search.part.cells), 2 * _GLANCED)
        return np.flatnonzero(np.tril(is_near).sum(axis=1) <= _AT_ONE_PLACE)[:wanted]

    def _promising(self, poses: np.ndarray) -> np.ndarray:
        poses = poses[self._spread(poses)]
        odds = np.array(list(self.mapper(self.inspector.glance, poses)))
        return poses[np.argsort(-odds, kind="stable")[: np.clip(np.count_nonzero(odds > TRUSTED_ODDS), *_INSPECTED)]]

    def _closer_look(self, presence: Presence, others: np.ndarray, is_taken: np.ndarray) -> list[Presence]:
        """Its variants, with the descriptors' opinion where the shape leaves doubt."""
        if presence.log_odds < TRUSTED_ODDS - 2 * _LEAD or not len(presence.rows):
            return [presence]
        if presence.log_odds > EVIDENT:
            return self._variants(presence, others, is_taken)
        likeness = Likeness.around(presence.pose, self.part, self.scene, self.model, self.mapper)
        alone = self.inspector.agreed(presence, likeness.agreements(presence.pose[None])[0])
        if alone.log_odds < TRUSTED_ODDS - 1.5 * _LEAD:
            return [alone]
        variants = self._variants(presence, np.concatenate([likeness.poses[:3], others]), is_taken)
        agreements = likeness.agreements(np.array([one.pose for one in variants]))
        return _leading(list(map(self.inspector.agreed, variants, agreements, strict=True)))

    def _inspect(self, poses: np.ndarray) -> list[Presence]:
        inspected = self.mapper(self.inspector.inspect, poses)
        return sorted((one for one in inspected if self._admits(one.pose[None], 0.5)[0]), key=lambda one: -one.log_odds)

    def _variants(self, presence: Presence, others: np.ndarray, is_taken: np.ndarray) -> list[Presence]:
        """The poses that explain the same points about as well: by the part's symmetries, or among the `others`."""
        others = others[np.linalg.norm(others[:, :3, 3] - presence.pose[:3, 3], axis=1) < 2 * self._near]
        starts = np.concatenate([presence.pose[None], presence.pose @ self._symmetries, others[:_MOST_VARIANTS]])
        poses, shares = self.search.improved(starts[self._admits(starts)], is_taken, self.mapper)
        inspected = [presence, *self._inspect(poses[shares > 0.75 * shares[0]][:_MOST_VARIANTS])]
        alike = [one for one in inspected if np.isin(presence.rows, one.rows).mean() > 0.5 and _is_new(one, is_taken)]
        alike = _leading(alike)
        in_voxels = self.search.frame.poses_in(np.array([one.pose for one in alike]))
        return [alike[index] for index in distinct_poses(in_voxels, self.search.part.points, 2.0)]


def is_solid(scan: Scan) -> bool:
    """Whether nearly all of a scan's surface has more of it straight behind or before, as that of one view has not."""
    surface = scan.surface
    probes, others = surface.planes(surface.sample(60)), surface.points[surface.sample(20_000)]
    if surface.noise > _FOLIAGE * np.sqrt(surface.area):
        return False
    spacing = np.sqrt(surface.area / len(others))
    heights = np.abs(np.inner(probes.normals, others) - np.vecdot(probes.normals, probes.points)[:, None])
    squared = np.vecdot(others, others) - 2 * np.inner(probes.points, others)
    is_in_line = squared + np.vecdot(probes.points, probes.points)[:, None] - heights**2 < spacing**2
    return bool((is_in_line & (heights > max(spacing, 8 * surface.noise))).any(axis=1).mean() > _ENCLOSED)


def _leading(variants: list[Presence]) -> list[Presence]:
    """Best first, less those that the best outdoes. All poses of a symmetric part explain as much of the scene."""
    merits = np.array([one.log_odds + _AREA_WEIGHT * np.log(one.area + 0.02) for one in variants])
    return [variants[index] for index in np.argsort(-merits, kind="stable") if merits[index] > merits.max() - _LEAD]


def _is_new(presence: Presence, is_taken: np.ndarray) -> bool:
    return int(np.count_nonzero(is_taken[presence.rows])) <= _MOST_TAKEN * len(presence.rows)
