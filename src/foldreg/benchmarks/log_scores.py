"""Exchange results with other 3DMatch evaluators: write a run as `.log` files, and score anyone's."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from foldreg.benchmarks.logs import Matrices, read_log, write_log
from foldreg.benchmarks.pairs import judge_by_information
from foldreg.benchmarks.runner import PoseRow
from foldreg.benchmarks.threedmatch import OFFICIAL_TRUTH_SUFFIX, Scene, is_scored
from foldreg.errors import InputError


def write_logs(folder: Path, scenes: Sequence[Scene], rows: Sequence[PoseRow]) -> None:
    """Write every pose of the first draw, whatever its verdict, to `folder/<suite>/<scene>/<method>.log`."""
    for scene in scenes:
        links = {scene.pair_id(link): link for link in scene.links}
        logs: dict[Path, Matrices] = {}
        for row in rows:
            if link := links.get(row.pair):
                poses = logs.setdefault(folder / link.suite / scene.name / f"{row.method}.log", {})
                if row.pose is not None:
                    poses[link.target, link.source] = np.array(row.pose)
        for path, poses in logs.items():
            write_log(path, poses, scene.fragment_count())


def score_logs(folder: Path, scenes: Sequence[Scene], suite: str, name: str | None = None) -> dict[str, Any]:
    """Recall and precision in %, by scene and as scene means, of the logs `folder/<scene>/<name>.log`."""
    scores = {scene.name: _score_scene(_find_log(folder, scene, name), scene, suite) for scene in scenes}
    mean = {figure: fmean(score[figure] for score in scores.values()) for figure in ("recall", "precision")}
    return {"scenes": scores, "scene_mean": mean}


def _score_scene(log: Path, scene: Scene, suite: str) -> dict[str, float]:
    links = scene.scored_links(suite)
    if not links:
        raise InputError(f"{scene.name}: has no ground truth for {suite!r}")
    poses = {ends: pose for ends, pose in read_log(log).items() if is_scored(*ends)}
    right = sum(
        judge_by_information(link.information, np.linalg.solve(link.truth, poses[link.target, link.source])).right
        for link in links
        if (link.target, link.source) in poses
    )
    return {"recall": 100 * right / len(links), "precision": 100 * right / max(len(poses), 1)}


def _find_log(folder: Path, scene: Scene, name: str | None) -> Path:
    pattern = f"{name.removesuffix('.log')}.log" if name else "*.log"
    places = (folder / scene.name, folder / (scene.name + OFFICIAL_TRUTH_SUFFIX))
    logs = [log for place in places for log in place.glob(pattern) if name or log.name != "gt.log"]
    if not logs:
        raise InputError(f"{places[0]}: holds no {pattern}")
    if len(logs) > 1:
        raise InputError(f"{places[0]}: holds {len(logs)} logs; choose one with --name")
    return logs[0]
