"""Summaries as Markdown tables, which read well in a terminal and paste into a page."""

from collections.abc import Iterator, Sequence
from typing import Any

from foldreg.benchmarks.summary import Figures

POSE_COLUMNS = {"recall": "recall %", "median_ms": "median ms", "mean_ms": "mean ms"}
SIZE_COLUMNS = {"median_point_ratio": "point ratio", "median_area_ratio": "area ratio"}
MATCH_COLUMNS = {"feature_match_recall": "feature-match recall %", "inlier_ratio": "inlier ratio %"}
VERDICT_COLUMNS = {
    "right_among_aligned": "right among aligned %",
    "aligned_among_right": "aligned among right %",
    "unrelated_pairs": "unrelated pairs",
    "unrelated_called_aligned": "unrelated called aligned %",
}


def pose_tables(summary: Figures, group_word: str, sizes: bool = False) -> Iterator[str]:
    """Tables of what `summarise_poses` gives. `group_word` says what a group is, such as "scene"."""
    for method, figures in summary.items():
        yield from _suite_tables(method, figures, POSE_COLUMNS | (SIZE_COLUMNS if sizes else {}), group_word)
        if "verdicts" in figures:
            rows = [[part, *(own[key] for key in VERDICT_COLUMNS)] for part, own in figures["verdicts"].items()]
            yield markdown_table(f"Verdicts of {method}", ["part", *VERDICT_COLUMNS.values()], rows)
            rows = [list(band.values()) for band in figures["calibration"]]
            yield markdown_table(
                f"Calibration of {method}", ["confidence", "pairs", "mean confidence %", "right %"], rows
            )
    rows = [[method, *own["time"].values(), len(own["crashes"])] for method, own in summary.items() if own["time"]]
    yield markdown_table("Time a pair, all suites", ["method", "median ms", "mean ms", "crashes"], rows)


def match_tables(summary: Figures) -> Iterator[str]:
    """Tables of what `summarise_matches` gives."""
    for method, figures in summary.items():
        yield from _suite_tables(f"features of {method}", figures, MATCH_COLUMNS, "scene")


def log_score_table(scores: Figures, suite: str) -> str:
    """The table of what `score_logs` gives."""
    named = {**scores["scenes"], "scene mean": scores["scene_mean"]}
    rows = [[name, score["recall"], score["precision"]] for name, score in named.items()]
    return markdown_table(suite, ["scene", "recall %", "precision %"], rows, decimals=2)


def _suite_tables(subject: str, figures: Figures, columns: dict[str, str], group_word: str) -> Iterator[str]:
    for suite, own in figures["suites"].items():
        rows = [[name, group["pairs"], *(group[key] for key in columns)] for name, group in own["groups"].items()]
        for name, part in own["parts"].items():
            rows.append([f"{name}, over pairs", part["pairs"], *(part[key] for key in columns)])
            rows.append([f"{name}, {group_word} mean", "", *(part.get(f"{key}_group_mean", "") for key in columns)])
        yield markdown_table(f"{suite}: {subject}", [group_word, "pairs", *columns.values()], rows)


def markdown_table(title: str, header: Sequence[str], rows: Sequence[Sequence[Any]], decimals: int = 1) -> str:
    def text(value: Any) -> str:
        return "-" if value is None else f"{value:.{decimals}f}" if isinstance(value, float) else str(value)

    cells = [[text(value) for value in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = [" | ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells]
    return f"{title}\n\n" + "".join(f"| {line} |\n" for line in lines)
