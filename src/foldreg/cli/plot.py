"""`foldreg plot`: the pictures of the PPF-FoldNet paper."""

from pathlib import Path
from typing import Annotated

import typer

from foldreg.cli.files import Force, note, working

app = typer.Typer(no_args_is_help=True, help="Draw patches, descriptors and matches.")

Scan = Annotated[Path, typer.Argument(help="A point cloud file.")]
Scans = Annotated[list[Path], typer.Argument(help="Point cloud files in one unit, or folders of them.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="The picture: .png, .jpg, .webp, .svg or .pdf.")]
Descriptor = Annotated[str | None, typer.Option(help="ppf-foldnet (default), ppf-pyramid, fpfh, shot or spin-images.")]
Model = Annotated[Path | None, typer.Option(help="A file from `foldreg train`, in place of the shipped weights.")]
Radius = Annotated[float | None, typer.Option(help="Of a patch, in the scans' units. By default, from the first scan.")]
Up = Annotated[str | None, typer.Option(metavar="AXIS", help="The axis to draw upwards, such as z or -y.")]


@app.command()
def signatures(
    scan: Scan,
    output: Output,
    count: Annotated[int, typer.Option(min=1, max=16, metavar="N", help="The most patches to show.")] = 6,
    radius: Radius = None,
    up: Up = None,
    force: Force = False,
) -> None:
    """Unlike patches of a scan, each with the signature of its pair features."""
    from foldreg.benchmarks.plots.patch_pictures import plot_signatures
    from foldreg.benchmarks.plots.pictured import PlotSettings

    with working("Drawing"):
        plot_signatures(output, scan, PlotSettings(radius=radius, up=up), count, overwrite=force)
    note(f"Wrote {output}")


@app.command()
def reconstructions(
    run: Annotated[Path, typer.Argument(help="The folder of a `foldreg train --network ppf-foldnet` run.")],
    output: Output,
    force: Force = False,
) -> None:
    """The signatures that the decoder rebuilt as training went on."""
    from foldreg.benchmarks.plots.signatures import plot_reconstructions

    plot_reconstructions(output, run, overwrite=force)
    note(f"Wrote {output}")


@app.command("map")
def signature_map(
    scans: Scans,
    output: Output,
    descriptor: Descriptor = None,
    model: Model = None,
    radius: Radius = None,
    force: Force = False,
) -> None:
    """A t-SNE map of descriptors, drawn with their patches' signatures."""
    from foldreg.benchmarks.plots.patch_pictures import plot_map
    from foldreg.benchmarks.plots.pictured import PlotSettings
    from foldreg.io.folders import scan_files

    with working("Drawing"):
        plot_map(output, scan_files(scans), PlotSettings(descriptor, model, radius), overwrite=force)
    note(f"Wrote {output}")


@app.command()
def colours(
    scans: Scans,
    output: Output,
    descriptor: Descriptor = None,
    model: Model = None,
    radius: Radius = None,
    up: Up = None,
    force: Force = False,
) -> None:
    """Scans coloured by their descriptors, so that like places have like colours."""
    from foldreg.benchmarks.plots.pictured import PlotSettings
    from foldreg.benchmarks.plots.scan_pictures import plot_colours
    from foldreg.io.folders import scan_files

    with working("Drawing"):
        plot_colours(output, scan_files(scans), PlotSettings(descriptor, model, radius, up), overwrite=force)
    note(f"Wrote {output}")


@app.command()
def matches(
    source: Scan,
    target: Scan,
    output: Output,
    matrix: Annotated[
        Path | None, typer.Option(help="The true 4x4, source into target. By default, it is found.")
    ] = None,
    lines: Annotated[int, typer.Option(min=1, metavar="N", help="The most matches to draw.")] = 100,
    descriptor: Descriptor = None,
    model: Model = None,
    radius: Radius = None,
    up: Up = None,
    force: Force = False,
) -> None:
    """Mutual nearest neighbours between two scans, true and false."""
    from foldreg.benchmarks.plots.pictured import PlotSettings
    from foldreg.benchmarks.plots.scan_pictures import plot_matches
    from foldreg.io import read_matrix

    look, pose = PlotSettings(descriptor, model, radius, up), read_matrix(matrix) if matrix else None
    with working("Drawing"):
        summary = plot_matches(output, source, target, look, pose, lines, overwrite=force)
    typer.echo(summary)
    note(f"Wrote {output}")
