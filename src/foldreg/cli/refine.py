"""`foldreg refine`: finish and verify a pose that is roughly right."""

from functools import partial
from typing import Any

from foldreg.cli import pairs
from foldreg.cli.files import Columns, Force


def refine(
    scans: pairs.Scans,
    output: pairs.Output = None,
    matrix: pairs.Matrix = None,
    report: pairs.Report = None,
    as_json: pairs.AsJson = False,
    force: Force = False,
    init: pairs.Init = None,
    motion: pairs.MotionName = "rigid",
    source_scale: pairs.SourceScale = 1.0,
    threads: pairs.Threads = None,
    columns: Columns = None,
    source_columns: pairs.SourceColumns = None,
    target_columns: pairs.TargetColumns = None,
) -> None:
    """Finish and verify the pose of SOURCE in TARGET, from where they lie or from --init. Exits as register does."""
    import foldreg

    known: dict[str, Any] = {"init": pairs.read_guess(init), "motion": motion}
    solve = partial(foldreg.refine, **known, threads=threads, source_scale=source_scale)
    outputs = pairs.PairOutputs(output, matrix, report, as_json, force)
    pairs.run_pairs(scans, solve, outputs, (columns, source_columns, target_columns))
