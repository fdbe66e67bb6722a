"""One adjustment of all the poses, on links that are measured at the sensors' resolution."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foldreg.multiview.contact import Contact
from foldreg.multiview.layout import Group, Layout
from foldreg.pose.finishing import START
from foldreg.pose.information import about, fine_precision
from foldreg.pose.refinement import Refiner
from foldreg.scan import Scan

_FEWEST_INLIERS = 30
_FIRST_SAMPLES = 3000
_STEPS = 14


def adjust(layout: Layout, groups: Sequence[Group]) -> None:
    """Fit each link on the scans' own points, and find the poses that agree best with them all.

    The second pass starts from the poses of the first, which brings back a link that had slid on its own.
    """
    scans, share = layout.scans, layout.scans.work.executor.share
    by_target = defaultdict(list)
    for group in groups:
        for contact in group.contacts.values():
            by_target[contact.target].append(contact)

    for is_last in (False, True):

        def arguments(target: int, is_last: bool = is_last) -> Iterable[Any]:
            contacts = [replace(contact, pose=layout.relative(contact.pair)) for contact in by_target[target]]
            sizes = [layout.voxel_size(contact.pair) for contact in contacts]
            used = [target, *(contact.source for contact in contacts)]
            return contacts, sizes, is_last, *(share(scans.clouds[scan]) for scan in used)

        tasks = scans.work.each(f"Adjusting, pass {1 + is_last} of 2", _fit_links, sorted(by_target), arguments)
        fitted = {contact.pair: contact for _, contacts in tasks for contact in contacts}
        for group in groups:
            group.contacts = {pair: fitted[pair] for pair in group.contacts}
            layout.optimise(group, _STEPS)


def _fit_links(
    contacts: list[Contact], voxel_sizes: list[float], is_last: bool, target: Scan, *sources: Scan
) -> list[Contact]:
    return [
        _fit_link(contact, Refiner(source.surface, target.surface, voxel_size), is_last)
        for contact, voxel_size, source in zip(contacts, voxel_sizes, sources, strict=True)
    ]


def _fit_link(contact: Contact, refiner: Refiner, is_last: bool) -> Contact:
    """The coarse information stays in, since it holds the motions that the fine points leave free."""
    size = refiner.voxel_size
    if is_last:
        samples = refiner.samples(contact.pose, refiner.sample_count, size)
        fit = refiner.icp(contact.pose, samples, min(3 * refiner.noise, START * size))
    else:
        fit = replace(refiner, most_samples=_FIRST_SAMPLES).start(contact.pose, START * size)
    heights = fit.residuals.heights[fit.inliers & (fit.residuals.noise < 2.5 * refiner.noise)]  # not at edges
    if len(heights) < _FEWEST_INLIERS:
        return contact
    precision = fine_precision(fit, size)
    information = about(precision.information[:6, :6], precision.pivot, np.eye(4)) + contact.information
    return replace(contact, pose=fit.pose, information=information, rmse=float(np.sqrt(np.square(heights).mean())))
