"""Rows into figures. Shares are in %, and None where there is nothing to count."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import Any

from foldreg.benchmarks.feature_matching import INLIER_RATIO_TO_MATCH, MatchRow
from foldreg.benchmarks.results import RowType
from foldreg.benchmarks.runner import PoseRow

CONFIDENCE_EDGES = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1.0)

Figures = dict[str, Any]


def summarise_poses(rows: Sequence[PoseRow]) -> Figures:
    """For each method: recall and time by suite, time over all suites, and how good its verdicts are."""
    summary = {}
    for method, own in _split(rows, "method").items():
        related = [row for row in own if row.related]
        summary[method] = {
            "suites": _by_suite(related, _pose_figures, ["recall"]),
            "time": _times(related) if related else None,
            "crashes": [{"pair": row.pair, "cause": row.crash} for row in own if row.crash],
        }
        if any(row.verdict for row in own):
            summary[method]["verdicts"] = {part: _verdict_figures(some) for part, some in _parts(own).items()}
            summary[method]["calibration"] = _calibration(related)
    return summary


def summarise_matches(rows: Sequence[MatchRow]) -> Figures:
    """For each method: feature-match recall and inlier ratio by suite."""
    return {
        method: {"suites": _by_suite(own, _match_figures, ["feature_match_recall", "inlier_ratio"])}
        for method, own in _split(rows, "method").items()
    }


def _by_suite(rows: Sequence[RowType], figures: Callable[[Sequence[RowType]], Figures], shares: list[str]) -> Figures:
    """`figures` of each group and each part of each suite. Parts also get the mean of `shares` over their groups."""

    def of_part(part: Sequence[RowType]) -> Figures:
        groups = [figures(group) for group in _split(part, "group").values()]
        return figures(part) | {f"{share}_group_mean": fmean(group[share] for group in groups) for share in shares}

    return {
        suite: {
            "groups": {name: figures(group) for name, group in _split(own, "group").items()},
            "parts": {name: of_part(part) for name, part in _parts(own).items()},
        }
        for suite, own in _split(rows, "suite").items()
    }


def _pose_figures(rows: Sequence[PoseRow]) -> Figures:
    return {
        "pairs": len(rows),
        "recall": _percent(row.right for row in rows),
        **_times(rows),
        "median_point_ratio": median(row.point_ratio for row in rows),
        "median_area_ratio": median(row.area_ratio for row in rows),
    }


def _times(rows: Sequence[PoseRow]) -> Figures:
    milliseconds = [1000 * row.seconds for row in rows]
    return {"median_ms": median(milliseconds), "mean_ms": fmean(milliseconds)}


def _match_figures(rows: Sequence[MatchRow]) -> Figures:
    return {
        "pairs": len(rows),
        "feature_match_recall": _percent(row.inlier_ratio > INLIER_RATIO_TO_MATCH for row in rows),
        "inlier_ratio": _percent(row.inlier_ratio for row in rows),
    }


def _verdict_figures(rows: Sequence[PoseRow]) -> Figures:
    return {
        "right_among_aligned": _percent(row.right for row in rows if row.related and row.verdict == "aligned"),
        "aligned_among_right": _percent(row.verdict == "aligned" for row in rows if row.right),
        "unrelated_pairs": sum(not row.related for row in rows),
        "unrelated_called_aligned": _percent(row.verdict == "aligned" for row in rows if not row.related),
    }


def _calibration(rows: Sequence[PoseRow]) -> list[Figures]:
    rated = [(row.confidence, row.right) for row in rows if row.confidence is not None]
    table = []
    for low, high in pairwise(CONFIDENCE_EDGES):
        inside = [(stated, right) for stated, right in rated if low <= stated < high or stated == high == 1.0]
        table.append(
            {
                "confidence": f"{low:g}-{high:g}",
                "pairs": len(inside),
                "mean_confidence": _percent(stated for stated, _ in inside),
                "right": _percent(right for _, right in inside),
            }
        )
    return table


def _parts(rows: Sequence[RowType]) -> dict[str, Sequence[RowType]]:
    parts = {"tuning": [row for row in rows if row.tuning], "other": [row for row in rows if not row.tuning]}
    return {name: part for name, part in {**parts, "all": rows}.items() if part}


def _split(rows: Sequence[RowType], field: str) -> dict[str, list[RowType]]:
    split: dict[str, list[RowType]] = {}
    for row in rows:
        split.setdefault(getattr(row, field), []).append(row)
    return split


def _percent(values: Iterable[float]) -> float | None:
    listed = list(values)
    return 100 * fmean(listed) if listed else None
