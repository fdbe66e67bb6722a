"""The figures as tables for a terminal and for a spreadsheet. `sets` holds `summarise_set`'s figures by name."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from foldreg.benchmarks.pairwise.runner import PairRow
from foldreg.benchmarks.pairwise.summary import OVERLAP_BANDS, spread_times
from foldreg.benchmarks.summary import Figures
from foldreg.benchmarks.tables import markdown_table
from foldreg.io.spreadsheets import write_csv

SET_FIELDS = ("views", "pairs", "mesh_resolution", "mesh_resolution_from", "gicp_share")
METHOD_FIELDS = ("registered", "recall", "right_before_gicp", "coarse_rmse", "cpu_seconds", "wall_seconds", "crashes")
PAIR_FIELDS = ("method", "target", "source", "overlap", "registered", "coarse_rmse", "rmse", "crash")


def describe_set(figures: Figures) -> str:
    share = figures["gicp_share"]
    refinement = "" if share == 1 else f", GICP on {100 * share:g} % of the points" if share else ", no GICP"
    resolution = f"mr {figures['mesh_resolution']:.3g} ({figures['mesh_resolution_from']})"
    return f"{figures['views']} views, {figures['pairs']} pairs, {resolution}{refinement}"


def terminal_tables(sets: Figures) -> Iterator[str]:
    header = ["method", "registered", "before GICP", "RMSE mr", "CPU ms", "wall ms", "crashes"]
    header += [f"{band} %" for band in OVERLAP_BANDS]
    for name, figures in sets.items():
        rows = [
            [
                method,
                own["registered"],
                own["right_before_gicp"],
                own["coarse_rmse"],
                *(round(1000 * own[time]) for time in ("cpu_seconds", "wall_seconds")),
                own["crashes"],
                *(f"{band['registered']}/{band['pairs']}" for band in own["by_overlap"].values()),
            ]
            for method, own in figures["methods"].items()
        ]
        yield markdown_table(f"{name}: {describe_set(figures)}", header, rows, decimals=2)


def write_summary(path: Path, sets: Figures) -> None:
    bands = [(band, count) for band in OVERLAP_BANDS for count in ("pairs", "registered")]
    header = ["set", "method", *SET_FIELDS, *METHOD_FIELDS, *(f"{count}_overlap_{band}" for band, count in bands)]
    rows = (
        [
            name,
            method,
            *(figures[field] for field in SET_FIELDS),
            *(own[field] for field in METHOD_FIELDS),
            *(own["by_overlap"][band][count] for band, count in bands),
        ]
        for name, figures in sets.items()
        for method, own in figures["methods"].items()
    )
    write_csv(path, header, rows, overwrite=True)


def write_pairs(path: Path, runs: Sequence[Sequence[PairRow]]) -> None:
    """A row for each pair of each run, which is one method on one set."""
    header = ["set", *PAIR_FIELDS, "cpu_seconds", "wall_seconds", *(f"m{i}{j}" for i in range(3) for j in range(4))]
    rows = (
        [
            row.group,
            *(getattr(row, field) for field in PAIR_FIELDS),
            cpu,
            wall,
            *(chain(*row.pose[:3]) if row.pose else [None] * 12),
        ]
        for run in runs
        for row, cpu, wall in zip(run, spread_times(run, "cpu_seconds"), spread_times(run, "wall_seconds"), strict=True)
    )
    write_csv(path, header, rows, overwrite=True)
