"""`foldreg fuse`: depth frames with poses into fragments."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldreg.cli.files import note
from foldreg.cli.progress import tracker

if TYPE_CHECKING:
    from foldreg.fusion import Fusion

_MOST_NAMED = 5


def fuse(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Depth frames and poses, in the 7-Scenes/3DMatch or TUM layout.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "--out", "-o", metavar="DIR", help="The folder for the fragments.")
    ],
    frames: Annotated[int, typer.Option(min=1, help="Frames in each fragment.")] = 50,
    voxel_size: Annotated[float, typer.Option(help="The spacing of the fragments' points, in metres.")] = 0.006,
    max_depth: Annotated[float, typer.Option(help="Ignore pixels farther than this, in metres.")] = 4.0,
    intrinsics: Annotated[
        str | None,
        typer.Option(metavar="FX,FY,CX,CY", help="In pixels; or a file with a 3x3.", show_default="the data set's"),
    ] = None,
    depth_scale: Annotated[
        float | None, typer.Option(help="The pixel value of one metre.", show_default="1000; TUM: 5000")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace all the fragments that DIR holds.")] = False,
) -> None:
    """Fuse depth frames with poses into fragments for align, train and bench."""
    from foldreg import fusion

    made = fusion.fuse(
        folder,
        output,
        frames=frames,
        voxel_size=voxel_size,
        max_depth=max_depth,
        intrinsics=intrinsics,
        depth_scale=depth_scale,
        overwrite=force,
        track=tracker("Fusing fragments"),
    )
    for line in made.unusable[:_MOST_NAMED]:
        note(f"Skipped {line}")
    typer.echo(_summary(made, output))


def _summary(made: Fusion, output: Path) -> str:
    fused, lost = sum(len(fragment.frames) for fragment in made.fragments), made.without_pose
    frames = f"{fused:,} fused, {len(lost):,} skipped without a valid pose"
    if lost:
        frames += f" (the first is {lost[0].name})"
    if made.unusable:
        frames += f", {len(made.unusable):,} skipped as unusable"
    points = sum(fragment.points for fragment in made.fragments)
    lines = [f"Fragments:  {len(made.fragments):,} in {output}, with {points:,} points", f"Frames:     {frames}"]
    lines += [f"Intrinsics: {one.fx:g},{one.fy:g},{one.cx:g},{one.cy:g} {one.origin}" for one in made.cameras]
    return "\n".join(lines)
