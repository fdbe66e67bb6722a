"""`align`: a pose for each of many scans, given in any order."""

import os
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from foldreg.cloud import Cloud
from foldreg.descriptors.choice import PYRAMID, choose_descriptor
from foldreg.errors import InputError, check_whole
from foldreg.executors import open_executor
from foldreg.io.folders import scan_files
from foldreg.io.stations import is_station, with_stations
from foldreg.multiview.adjustment import adjust
from foldreg.multiview.journal import Journal
from foldreg.multiview.knowledge import checked_knowledge
from foldreg.multiview.layout import Layout
from foldreg.multiview.outcome import outcome
from foldreg.multiview.result import Alignment
from foldreg.multiview.rounds import lay_out
from foldreg.multiview.scans import Scans, load_downsampled
from foldreg.multiview.work import Progress, Work
from foldreg.pose.motion import Motion
from foldreg.scan import Scan

MOST_SCANS = 5000


def align(
    clouds: Any,
    *,
    init: Any = None,
    within: float | None = None,
    motion: Motion = "rigid",
    fixed: Iterable[int] = (),
    take_likeliest: bool = False,
    refine: bool = True,
    model: str | os.PathLike[str] | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: str | None = None,
    journal: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Alignment:
    """Find the poses that put many scans into one frame, and leave out those that do not belong.

    Args:
        clouds: a folder, or two or more paths, Clouds or (N, 3) arrays, in one unit and in any order and pose.
            An E57 or PTX file with several stations counts as that many scans.
        init: for each scan a 4x4 guess at its pose in a common frame, or None. By default, the stations' stored poses.
        within: how far each guess may be off, as the root mean square movement of the scan's points.
        motion: "rigid", "level" (a rotation about z and any translation) or "translation".
        fixed: the indices of scans that stay where `init`, or else their own coordinates, put them.
        take_likeliest: whether to join groups on doubtful links too. The scans so placed get a `doubt`.
        refine: whether to adjust the poses at the sensors' resolution. Without it they are good to a third of a voxel.
        model: a ppf-pyramid file from `foldreg train`, in place of the shipped weights.
        seed: picks the direction of the voxel grids. The same seed gives the same poses.
        threads: the most threads to use here. The result does not depend on it.
        scheduler: the address of a Dask scheduler, whose workers then do the work.
        journal: a file that keeps each pair's result, so that the same call resumes after an interruption.
        progress: given a stage's title, returns a function that wraps the stage's list of tasks, as `tqdm` does.

    Raises:
        InputError: a file cannot be read, a scan has too few or collinear points, or an option is out of range.
    """
    check_whole("seed", seed, 0)
    if threads is not None:
        check_whole("threads", threads, 1)
    networks = choose_descriptor(PYRAMID, model, "cpu").model.load()
    sources = _listed(clouds)
    knowledge = checked_knowledge(init, within, motion, fixed, list(map(is_station, sources)))
    started = time.perf_counter()
    with open_executor(scheduler, threads) as executor:
        scans = Scans(_load(sources, threads, progress), int(seed), networks, Work(executor, progress), knowledge)
        joiner = lay_out(scans, Journal(None if journal is None else Path(journal), scans))
        if take_likeliest:
            joiner.join_likeliest()
        _finish(joiner.layout, refine)
    settings = {
        "guesses": sum(pose is not None for pose in knowledge.init),
        **{"within": knowledge.within, "motion": motion, "fixed": list(knowledge.fixed)},
        **{"take_likeliest": bool(take_likeliest), "refine": bool(refine), "seed": int(seed)},
        "model": model and Path(model).name,
    }
    return replace(outcome(joiner), seconds=time.perf_counter() - started, settings=settings)


def _finish(layout: Layout, refine: bool) -> None:
    """Adjust each group, and check it as a whole: a scan that the others saw through is taken out."""
    for group in layout.groups():
        if len(group.scans) > 2:
            layout.add_neighbours(group)
    if refine:
        adjust(layout, layout.groups())
    layout.remove_contradicted()


def _listed(clouds: Any) -> list[Any]:
    if isinstance(clouds, str | os.PathLike):
        clouds = scan_files(clouds)
    is_one_cloud = isinstance(clouds, Cloud) or (isinstance(clouds, np.ndarray) and clouds.ndim == 2)
    if not is_one_cloud and (not isinstance(clouds, Iterable) or isinstance(clouds, dict | set)):
        raise InputError(f"clouds: must be a folder or a list of scans, not {type(clouds).__name__}")
    sources = with_stations([clouds] if is_one_cloud else clouds)
    if not 2 <= len(sources) <= MOST_SCANS:
        raise InputError(f"align takes from 2 to {MOST_SCANS:,} scans, and was given {len(sources):,}")
    return sources


def _load(sources: list[Any], threads: int | None, progress: Progress | None) -> list[Scan]:
    """Files are read here, since workers may not see them."""
    with open_executor(workers=threads) as executor:
        tasks = Work(executor, progress).each(
            "Reading",
            load_downsampled,
            range(len(sources)),
            lambda index: (sources[index], f"scan {index}", len(sources)),
        )
        return [cloud for _, cloud in sorted(tasks, key=lambda task: task[0])]
