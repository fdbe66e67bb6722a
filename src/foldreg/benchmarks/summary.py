"""Rows into figures, and figures into tables. Shares are in %, and None where there is nothing to count."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import Any, NamedTuple

from foldreg.benchmarks.feature_matching import INLIER_RATIO_TO_MATCH, MatchRow
from foldreg.benchmarks.pairs import draw_of
from foldreg.benchmarks.results import Row
from foldreg.benchmarks.runner import PoseRow

CONFIDENCE_EDGES = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1.0)
GROSS_ERROR = 0.5  # metres

Figures = dict[str, Any]

POSE_COLUMNS = ("recall", "median_ms", "mean_ms")
SIZE_COLUMNS = ("median_point_ratio", "median_area_ratio")
_MATCH_COLUMNS = ("feature_match_recall", "inlier_ratio")
_TITLES = {  # of the figures whose names do not say enough
    "recall": "recall %",
    "precision": "precision %",
    "median_point_ratio": "point ratio",
    "median_area_ratio": "area ratio",
    "feature_match_recall": "feature-match recall %",
    "inlier_ratio": "inlier ratio %",
    "right_among_aligned": "right among aligned %",
    "aligned_among_right": "aligned among right %",
    "aligned_and_far_off": f"aligned, over {GROSS_ERROR} m off",
    "unrelated_called_aligned": "unrelated called aligned %",
}


class Table(NamedTuple):
    """It prints as Markdown, which reads well in a terminal and pastes into a page."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    decimals: int = 1

    def __str__(self) -> str:
        def text(value: Any) -> str:
            return "-" if value is None else f"{value:.{self.decimals}f}" if isinstance(value, float) else str(value)

        cells = [[text(value) for value in row] for row in [self.header, *self.rows]]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
        lines = [
            " | ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]) for row in cells
        ]
        return f"{self.title}\n\n" + "".join(f"| {line} |\n" for line in lines)


def summarise_poses(rows: Sequence[PoseRow]) -> Figures:
    """For each method: recall and time by suite and by draw, time over all suites, and how good its verdicts are.

    Every draw holds the same pairs, so a share over all the rows is the mean of the draws. Counts are for one draw.
    """
    summary = {}
    for method, own in split(rows, "method").items():
        related = [row for row in own if row.related]
        draws = sorted({draw_of(row.pair) for row in related})
        summary[method] = {
            "suites": _by_suite(related, _pose_figures, ["recall"]),
            "draws": {draw: _recalls([row for row in related if draw_of(row.pair) == draw]) for draw in draws},
            "time": _times(related) if related else None,
            "crashes": [{"pair": row.pair, "cause": row.crash} for row in own if row.crash],
        }
        if any(row.verdict for row in own):
            summary[method]["verdicts"] = {part: _verdict_figures(some) for part, some in parts(own).items()}
            summary[method]["calibration"] = _calibration(related)
    return summary


def pose_tables(summary: Figures, group_word: str, columns: Sequence[str] = POSE_COLUMNS) -> Iterator[Table]:
    """Tables of what `summarise_poses` gives. `group_word` says what a group is, such as "scene"."""
    for method, figures in summary.items():
        yield from _suite_tables(method, figures, columns, group_word)
        if len(draws := figures["draws"]) > 1:
            header = [
                f"{suite}, {mean}" for suite in figures["suites"] for mean in (f"{group_word} mean", "over pairs")
            ]
            rows = [[draw, *(share for own in suites.values() for share in own)] for draw, suites in draws.items()]
            rows.append(["mean", *map(fmean, list(zip(*rows, strict=True))[1:])])
            yield Table(f"Recall of {method} by draw, %", ["draw", *header], rows)
        if "verdicts" in figures:
            yield figure_table(f"Verdicts of {method}", "part", figures["verdicts"])
        if "calibration" in figures and figures["suites"]:
            rows = [list(band.values()) for band in figures["calibration"]]
            yield Table(f"Calibration of {method}", ["confidence", "pairs", "mean confidence %", "right %"], rows)
    if times := {name: own["time"] | {"crashes": len(own["crashes"])} for name, own in summary.items() if own["time"]}:
        yield figure_table("Time a pair, all suites", "method", times)


def count_outcomes(rows: Sequence[PoseRow]) -> Figures:
    """For each method, and each group and all together: how many poses are right, and how many are trusted."""

    def count(some: Sequence[PoseRow]) -> Figures:
        related, judged = [row for row in some if row.related], any(row.verdict for row in some)
        aligned = [row for row in some if row.verdict == "aligned"]
        return {
            "pairs": len(related),
            "right": sum(row.right for row in related),
            "right_and_aligned": sum(row.right for row in aligned) if judged else None,
            "wrong_and_aligned": sum(row.related and not row.right for row in aligned) if judged else None,
            "unrelated_pairs": len(some) - len(related),
            "unrelated_and_aligned": sum(not row.related for row in aligned) if judged else None,
            "median_ms": _times(related)["median_ms"],
        }

    by_method = {method: split(own, "group") | {"all": own} for method, own in split(rows, "method").items()}
    return {method: {name: count(some) for name, some in groups.items()} for method, groups in by_method.items()}


def figure_table(title: str, corner: str, figures: Figures, decimals: int = 1) -> Table:
    """A row for each entry of `figures`, with the names of its own figures as the header."""
    header = [corner, *map(_title, next(iter(figures.values())))]
    return Table(title, header, [[name, *own.values()] for name, own in figures.items()], decimals)


def summarise_matches(rows: Sequence[MatchRow]) -> Figures:
    """For each method: feature-match recall and inlier ratio by suite."""
    by_method = split(rows, "method").items()
    return {method: {"suites": _by_suite(own, _match_figures, _MATCH_COLUMNS)} for method, own in by_method}


def match_tables(summary: Figures) -> Iterator[Table]:
    for method, figures in summary.items():
        yield from _suite_tables(f"features of {method}", figures, _MATCH_COLUMNS, "scene")


def group_mean[RowType: Row](rows: Sequence[RowType], share: Callable[[RowType], float]) -> float:
    """In %, the mean over the groups of the mean over each one's rows."""
    return 100 * fmean(fmean(map(share, group)) for group in split(rows, "group").values())


def parts[RowType: Row](rows: Sequence[RowType]) -> dict[str, Sequence[RowType]]:
    apart = {"tuning": [row for row in rows if row.tuning], "other": [row for row in rows if not row.tuning]}
    return {name: part for name, part in {**apart, "all": rows}.items() if part}


def split[RowType: Row](rows: Sequence[RowType], field: str) -> dict[str, list[RowType]]:
    groups: dict[str, list[RowType]] = {}
    for row in rows:
        groups.setdefault(getattr(row, field), []).append(row)
    return groups


def _by_suite[RowType: Row](
    rows: Sequence[RowType], figures: Callable[[Sequence[RowType]], Figures], shares: Iterable[str]
) -> Figures:
    """`figures` of each group and each part of each suite. Parts also get the mean of `shares` over their groups."""

    def of_part(part: Sequence[RowType]) -> Figures:
        groups = [figures(group) for group in split(part, "group").values()]
        return figures(part) | {f"{share}_group_mean": fmean(group[share] for group in groups) for share in shares}

    return {
        suite: {
            "groups": {name: figures(group) for name, group in split(own, "group").items()},
            "parts": {name: of_part(part) for name, part in parts(own).items()},
        }
        for suite, own in split(rows, "suite").items()
    }


def _suite_tables(subject: str, figures: Figures, columns: Sequence[str], group_word: str) -> Iterator[Table]:
    for suite, own in figures["suites"].items():
        rows = [[name, group["pairs"], *(group[key] for key in columns)] for name, group in own["groups"].items()]
        for name, part in own["parts"].items():
            rows.append([f"{name}, over pairs", part["pairs"], *(part[key] for key in columns)])
            rows.append([f"{name}, {group_word} mean", "", *(part.get(f"{key}_group_mean", "") for key in columns)])
        yield Table(f"{suite}: {subject}", [group_word, "pairs", *map(_title, columns)], rows)


def _title(figure: str) -> str:
    return _TITLES.get(figure, figure.replace("_", " "))


def _recalls(rows: Sequence[PoseRow]) -> Figures:
    """For each suite, the mean over groups and the mean over pairs."""
    suites = split(rows, "suite").items()
    return {
        suite: [group_mean(own, lambda row: row.right), _percent(row.right for row in own)] for suite, own in suites
    }


def _pose_figures(rows: Sequence[PoseRow]) -> Figures:
    return {
        "pairs": sum(draw_of(row.pair) == 1 for row in rows),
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
    aligned = [row for row in rows if row.related and row.verdict == "aligned"]
    far_off = sum(row.error is not None and row.error > GROSS_ERROR for row in aligned)
    return {
        "right_among_aligned": _percent(row.right for row in aligned),
        "aligned_among_right": _percent(row.verdict == "aligned" for row in rows if row.right),
        "aligned_and_far_off": far_off / max(draw_of(row.pair) for row in rows),
        "unrelated_pairs": sum(not row.related for row in rows),
        "unrelated_called_aligned": _percent(row.verdict == "aligned" for row in rows if not row.related),
    }


def _calibration(rows: Sequence[PoseRow]) -> list[Figures]:
    rated, bands = [(row.confidence, row.right) for row in rows if row.confidence is not None], []
    for low, high in pairwise(CONFIDENCE_EDGES):
        inside = [(stated, right) for stated, right in rated if low <= stated < high or stated == high == 1.0]
        stated, right = (_percent(pair[column] for pair in inside) for column in (0, 1))
        bands.append(
            {"confidence": f"{low:g}-{high:g}", "pairs": len(inside), "mean_confidence": stated, "right": right}
        )
    return bands


def _percent(values: Iterable[float]) -> float | None:
    listed = list(values)
    return 100 * fmean(listed) if listed else None
