"""Findings that refuse a pose, however well it scores: a scale error, a mirror image, wrong sides, or empty space."""

from dataclasses import replace

import numpy as np

from foldreg.geometry.transforms import scale_of
from foldreg.pose.contradiction import refutations, share_in_free_space
from foldreg.pose.finishing import START, Finisher
from foldreg.pose.information import fine_precision
from foldreg.pose.motion import FREEDOMS
from foldreg.pose.ranking import Ranking, score_poses
from foldreg.pose.refinement import Fit
from foldreg.pose.support import measure_support

# The scale error that a fused depth scan's bending can mimic, by the share that it overlaps.
_BENT_BY_OVERLAP = (0.0, 0.6), (0.08, 0.044)
_BENT = _BENT_BY_OVERLAP[1][-1]
_LEAST_ERROR = 0.002  # less is within what temperature and calibration do to any two scans
_FIRST_STEP = 0.2  # of an error, which shows in one step at the least
_GAIN, _PRECISE_GAIN = 1.4, 1.15  # times as many inliers, which no bending explains
# By whether both scans are raw. Moved cars and furniture give about 0.05; a model's hidden side in clutter gives more.
_MOST_IN_FREE_SPACE = {True: 0.2, False: 0.35}
# The descriptors tell left from right, so the ranker scores a true reflection too low. Its inliers make up for that.
_INLIERS_WEIGHT = 5.0
_MIRROR_LEAD = 2.8  # log-odds, since most scans are not mirrored
_LEAST_OVERLAP_KEPT = 0.25  # of what the voxels show
_BACK_TO_BACK = "The scans touch mostly back to back. Check whether an export mirrored one of them."
SCALE_ERROR = "The scans differ in scale"
_MIRRORED = "One scan fits the other's mirror image better. Check whether an export swapped or negated an axis."


def find_objection(finisher: Finisher, fit: Fit) -> str:
    """Why a fit cannot be right, or nothing."""
    if factor := _scale_error(finisher, fit):
        return (
            f"{SCALE_ERROR}: the source fits best multiplied by {factor:.4g}. Check how they were "
            "calibrated, or pass --motion similarity."
        )
    if (share := share_in_free_space(fit, finisher.refiner)) > _MOST_IN_FREE_SPACE[finisher.refiner.has_sides]:
        return (
            f"The best pose puts {share:.0%} of one scan where the other's sensor saw through empty space. They may "
            "show different places."
        )
    if not fit.has_converged:
        return "Fine alignment did not converge. The scans may be bent or blurred by motion, or share too little."
    return ""


def back_to_back_objection(finisher: Finisher, fit: Fit, coarse_overlap: float) -> str:
    """Voxels take ground that is seen from above and from below for one surface. Raw scans know their sides."""
    refiner = finisher.refiner
    if not refiner.has_sides or max(finisher.overlaps(fit)) > _LEAST_OVERLAP_KEPT * coarse_overlap:
        return ""
    return "" if measure_support(fit, refiner).is_conclusive else _BACK_TO_BACK


def mirror_objection(finisher: Finisher, fit: Fit, ranking: Ranking, mirrored: Ranking | None) -> str:
    """`mirrored` ranks the poses of one scan's mirror image."""
    if mirrored is None:
        return ""
    refiner, evidence = finisher.refiner, (ranking.evidence, mirrored.evidence)
    own, score = score_poses(np.concatenate([one.features[:1] for one in evidence]), ranking.attempt.model.ranker)
    lead = score - own + _INLIERS_WEIGHT * np.log((evidence[1].inliers[0] + 1) / (evidence[0].inliers[0] + 1))
    if score < -1 or lead < (-8 if refiner.is_precise else -2):
        return ""
    other = finisher.fit(mirrored.poses[0])
    if refiner.is_precise:
        is_better = refutations([fit, other], refiner).table[1, 0]
    else:
        is_better = (
            lead + measure_support(other, refiner).log_odds - measure_support(fit, refiner).log_odds > _MIRROR_LEAD
        )
    return _MIRRORED if is_better else ""


def _scale_error(finisher: Finisher, fit: Fit) -> float | None:
    """The factor that the source lacks, by ICP with scale as a seventh freedom.

    It starts from a tolerance wide enough to leave the few planes that a rigid pose has locked on.
    """
    if finisher.refiner.motion == "similarity":
        return None
    refiner = replace(finisher.refiner, motion="similarity")
    scaled = refiner.icp(fit.pose, fit.samples, 2 * START * refiner.voxel_size, steps=1)
    if abs(np.log(scale_of(scaled.pose))) < _FIRST_STEP * (_LEAST_ERROR if refiner.is_precise else _BENT):
        return None
    scaled = refiner.icp(scaled.pose, fit.samples, 2 * START * refiner.voxel_size)
    error, tolerance = abs(np.log(scale_of(scaled.pose))), min(fit.tolerance, scaled.tolerance)
    gain = np.count_nonzero(scaled.residuals.fit(tolerance)) / (np.count_nonzero(fit.residuals.fit(tolerance)) + 1)
    fits_better = error > _LEAST_ERROR and gain > (_PRECISE_GAIN if refiner.is_precise else _GAIN)
    if not (fits_better or (error > _BENT and gain > 0.93)):
        return None
    uncertainty = fine_precision(scaled, refiner.voxel_size).spread(fit.residuals.places, FREEDOMS["similarity"])[1]
    bent = np.interp(max(finisher.overlaps(fit)), *_BENT_BY_OVERLAP)
    if error < (10 * uncertainty if fits_better else bent + 2 * uncertainty):
        return None
    return scale_of(scaled.pose) ** (1 if finisher.moves_the_source else -1)
