"""The figures that the benchmark reports, as tables for a terminal and for a spreadsheet."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path
from statistics import fmean

from foldreg.benchmarks.methods import METHOD_NAMES
from foldreg.benchmarks.pairs import OBJECT_RMSE_LIMIT_IN_RESOLUTIONS
from foldreg.benchmarks.pairwise.protocol import PairRow
from foldreg.benchmarks.scans import ViewSet
from foldreg.benchmarks.summary import Figures, Table
from foldreg.io.spreadsheets import write_csv

OVERLAP_BANDS = {f"{low}-{high}": high / 100 for low, high in pairwise((0, 10, 30, 50, 100))}
_PAIR_FIELDS = ("method", "target", "source", "overlap", "registered", "coarse_rmse", "rmse", "crash")


def summarise_set(views: ViewSet, gicp_share: float, rows: dict[str, list[PairRow]]) -> Figures:
    return {
        "views": len(views.views),
        "pairs": len(views.truths),
        "mesh_resolution": views.resolution,
        "mesh_resolution_from": views.resolution_basis,
        "gicp_share": gicp_share,
        "methods": {method: summarise_method(rows[method]) for method in in_order(rows)},
    }


def summarise_method(rows: Sequence[PairRow]) -> Figures:
    """Recall is in %, the RMSE in mesh resolutions, and times are for a pair."""
    coarse = [row.coarse_rmse for row in rows if row.coarse_rmse is not None]
    errors = [row.coarse_rmse for row in rows if row.registered and row.coarse_rmse is not None]
    bands = {band: [row.registered for row in rows if _band_of(row.overlap) == band] for band in OVERLAP_BANDS}
    return {
        "registered": len(errors),
        "recall": 100 * len(errors) / len(rows),
        "right_before_gicp": sum(error <= OBJECT_RMSE_LIMIT_IN_RESOLUTIONS for error in coarse),
        "coarse_rmse": fmean(errors) if errors else None,
        "cpu_seconds": fmean(_spread_times(rows, "cpu_seconds")),
        "wall_seconds": fmean(_spread_times(rows, "wall_seconds")),
        "crashes": sum(row.crash is not None for row in rows),
        "by_overlap": {band: {"pairs": len(own), "registered": sum(own)} for band, own in bands.items()},
    }


def in_order(methods: Iterable[str]) -> list[str]:
    """The built-in methods as they are listed, then the others by name."""
    names = set(methods)
    return [name for name in METHOD_NAMES if name in names] + sorted(names - set(METHOD_NAMES))


def describe_set(figures: Figures) -> str:
    share = figures["gicp_share"]
    refinement = "" if share == 1 else f", GICP on {100 * share:g} % of the points" if share else ", no GICP"
    resolution = f"mr {figures['mesh_resolution']:.3g} ({figures['mesh_resolution_from']})"
    return f"{figures['views']} views, {figures['pairs']} pairs, {resolution}{refinement}"


def terminal_tables(sets: Figures) -> Iterator[Table]:
    """`sets` holds `summarise_set`'s figures by name."""
    header = ["method", "registered", "before GICP", "RMSE mr", "CPU ms", "wall ms", "crashes"]
    for name, figures in sets.items():
        rows = []
        for method, own in figures["methods"].items():
            times = (round(1000 * own[time]) for time in ("cpu_seconds", "wall_seconds"))
            bands = (f"{band['registered']}/{band['pairs']}" for band in own["by_overlap"].values())
            rows.append(
                [
                    method,
                    own["registered"],
                    own["right_before_gicp"],
                    own["coarse_rmse"],
                    *times,
                    own["crashes"],
                    *bands,
                ]
            )
        yield Table(f"{name}: {describe_set(figures)}", [*header, *(f"{band} %" for band in OVERLAP_BANDS)], rows, 2)


def write_summary(path: Path, sets: Figures) -> None:
    rows = []
    for name, figures in sets.items():
        for method, own in figures["methods"].items():
            row = {"set": name, "method": method} | figures | own
            del row["methods"]
            for band, counts in row.pop("by_overlap").items():
                row |= {f"{count}_overlap_{band}": value for count, value in counts.items()}
            rows.append(row)
    write_csv(path, list(rows[0]), [list(row.values()) for row in rows], overwrite=True)


def write_pairs(path: Path, runs: Sequence[Sequence[PairRow]]) -> None:
    """A row for each pair of each run, which is one method on one set."""
    header = ["set", *_PAIR_FIELDS, "cpu_seconds", "wall_seconds", *(f"m{i}{j}" for i in range(3) for j in range(4))]
    rows = []
    for run in runs:
        for row, *times in zip(run, _spread_times(run, "cpu_seconds"), _spread_times(run, "wall_seconds"), strict=True):
            pose = chain(*row.pose[:3]) if row.pose else [None] * 12
            rows.append([row.group, *(getattr(row, field) for field in _PAIR_FIELDS), *times, *pose])
    write_csv(path, header, rows, overwrite=True)


def _spread_times(rows: Sequence[PairRow], field: str) -> list[float]:
    """Each pair's own time with its share of its views'. A view counts once, however many processes prepared it."""
    times = [getattr(row, field) for row in rows]
    by_view: dict[str, list[float]] = {}
    for row, (source, target, _) in zip(rows, times, strict=True):
        by_view.setdefault(row.source, []).append(source)
        by_view.setdefault(row.target, []).append(target)
    shares = {view: fmean(own) / len(own) for view, own in by_view.items()}
    return [own[2] + shares[row.source] + shares[row.target] for row, own in zip(rows, times, strict=True)]


def _band_of(overlap: float) -> str:
    return next((band for band, high in OVERLAP_BANDS.items() if overlap <= high), list(OVERLAP_BANDS)[-1])
