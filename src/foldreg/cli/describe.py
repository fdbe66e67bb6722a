"""`foldreg describe`: write a scan's keypoints and descriptors."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from foldreg.cli.files import Columns, Force, load, note, same_file, working
from foldreg.errors import InputError

FORMAT_VERSION = 1


def describe(
    cloud: Annotated[Path, typer.Argument(metavar="CLOUD", help="The scan to describe.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The .npz file to write.")],
    descriptor: Annotated[
        str | None,
        typer.Option(help="ppf-pyramid, ppf-foldnet, fpfh, shot or spin-images.", show_default="ppf-pyramid"),
    ] = None,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="A model from `foldreg train`.")] = None,
    keypoints: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A cloud of places to describe.", show_default="evenly spread")
    ] = None,
    voxel_size: Annotated[
        float | None, typer.Option(help="The scale. Scans to be compared need the same.", show_default="from the data")
    ] = None,
    radius: Annotated[float | None, typer.Option(help="The scale as a patch's radius, which is six voxels.")] = None,
    patch_points: Annotated[int, typer.Option(help="The most points in a patch. The paper also uses 5000.")] = 2048,
    viewpoint: Annotated[
        tuple[float, float, float] | None, typer.Option(metavar="X Y Z", help="Where the sensor stood.")
    ] = None,
    threads: Annotated[int | None, typer.Option(help="How many threads to use.", show_default="all cores")] = None,
    device: Annotated[Literal["cpu", "cuda"], typer.Option(help="Where the network runs.")] = "cpu",
    columns: Columns = None,
    force: Force = False,
) -> None:
    """Write keypoints and their descriptors to an .npz file, as `points` and `features`."""
    import numpy as np

    import foldreg
    from foldreg.io.atomic import atomic_write, check_writable

    if output.suffix.lower() != ".npz":
        raise InputError(f"{output}: descriptors are written as .npz; end the name with that")
    if any(same_file(output, given) for given in (cloud, keypoints) if given):
        raise InputError(f"{output}: is one of the inputs; give the descriptors a file of their own")
    check_writable(output, overwrite=force)
    scan = load(cloud, columns)
    with working("Describing"):
        found = foldreg.describe(
            scan,
            descriptor=descriptor,
            keypoints=keypoints,
            voxel_size=voxel_size,
            radius=radius,
            patch_points=patch_points,
            viewpoint=viewpoint,
            model=model,
            threads=threads,
            device=device,
        )
    with atomic_write(output, overwrite=force) as temporary, temporary.open("wb") as file:
        np.savez(
            file,
            format_version=FORMAT_VERSION,
            descriptor=found.descriptor,
            voxel_size=found.voxel_size,
            points=found.points,
            features=found.features,
        )
    note(f"Wrote {output}: {len(found.points):,} {found.descriptor} descriptors")
    if not (voxel_size or radius):
        note(f"To compare another scan with it, describe that one with --voxel-size {found.voxel_size:.6g}")
