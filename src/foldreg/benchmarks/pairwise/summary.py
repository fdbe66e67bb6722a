"""One method's rows on one set, as the figures that the benchmark reports."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import fmean

from foldreg.benchmarks.pairwise.lookup import BUILT_IN
from foldreg.benchmarks.pairwise.runner import PairRow, Settings
from foldreg.benchmarks.pairwise.sets import PairwiseSet
from foldreg.benchmarks.rules import OBJECT_RMSE_LIMIT_IN_RESOLUTIONS
from foldreg.benchmarks.summary import Figures

OVERLAP_BANDS = {f"{low}-{high}": (low / 100, high / 100) for low, high in pairwise((0, 10, 30, 50, 100))}


def summarise_set(views: PairwiseSet, settings: Settings, rows: dict[str, list[PairRow]]) -> Figures:
    return {
        "views": len(views.views),
        "pairs": len(views.truths),
        "mesh_resolution": views.resolution,
        "mesh_resolution_from": views.resolution_basis,
        "gicp_share": settings.gicp_share_for(views),
        "methods": {method: summarise_method(rows[method]) for method in in_order(rows)},
    }


def summarise_method(rows: Sequence[PairRow]) -> Figures:
    """Recall is in %, the RMSE in mesh resolutions, and times are for a pair."""
    errors = [row.coarse_rmse for row in rows if row.registered and row.coarse_rmse is not None]
    bands = {band: [row.registered for row in rows if _band_of(row.overlap) == band] for band in OVERLAP_BANDS}
    return {
        "registered": len(errors),
        "recall": 100 * len(errors) / len(rows),
        "right_before_gicp": sum(map(_right_before_gicp, rows)),
        "coarse_rmse": fmean(errors) if errors else None,
        "cpu_seconds": fmean(spread_times(rows, "cpu_seconds")),
        "wall_seconds": fmean(spread_times(rows, "wall_seconds")),
        "crashes": sum(row.crash is not None for row in rows),
        "by_overlap": {band: {"pairs": len(own), "registered": sum(own)} for band, own in bands.items()},
    }


def spread_times(rows: Sequence[PairRow], field: str) -> list[float]:
    """Each pair's own time with its share of its views'. A view counts once, however many processes prepared it."""
    times = [getattr(row, field) for row in rows]
    by_view: dict[str, list[float]] = {}
    for row, (source, target, _) in zip(rows, times, strict=True):
        by_view.setdefault(row.source, []).append(source)
        by_view.setdefault(row.target, []).append(target)
    shares = {view: fmean(own) / len(own) for view, own in by_view.items()}
    return [own[2] + shares[row.source] + shares[row.target] for row, own in zip(rows, times, strict=True)]


def in_order(methods: Iterable[str]) -> list[str]:
    """The built-in methods as they are listed, then the others by name."""
    names = set(methods)
    return [name for name in BUILT_IN if name in names] + sorted(names - BUILT_IN.keys())


def _right_before_gicp(row: PairRow) -> bool:
    return row.coarse_rmse is not None and row.coarse_rmse <= OBJECT_RMSE_LIMIT_IN_RESOLUTIONS


def _band_of(overlap: float) -> str:
    return next((band for band, (_, high) in OVERLAP_BANDS.items() if overlap <= high), list(OVERLAP_BANDS)[-1])
