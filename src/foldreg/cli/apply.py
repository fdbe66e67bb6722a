"""`foldreg apply`: move a file by a saved matrix."""

from pathlib import Path
from typing import Annotated

import typer

from foldreg.cli.files import Columns, Force, load, moved, note, same_file, save
from foldreg.errors import InputError


def apply(
    matrix: Annotated[Path, typer.Argument(metavar="MATRIX", help="A 4x4 as text, as `register --matrix` saves it.")],
    cloud: Annotated[Path, typer.Argument(metavar="CLOUD", help="The cloud or mesh to move.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write it, in any format.")],
    invert: Annotated[bool, typer.Option("--invert", help="Move the other way, from target to source.")] = False,
    crs_from: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Give the output the coordinate system of this LAS or E57 file.")
    ] = None,
    columns: Columns = None,
    force: Force = False,
) -> None:
    """Move a cloud or mesh by a saved matrix, with all its attributes."""
    import numpy as np

    from foldreg import io
    from foldreg.io.matrix import check_digits

    if same_file(output, matrix):
        raise InputError(f"{output}: is the matrix; give the output another name")
    io.check_output(output, overwrite=force)
    transform = io.read_matrix(matrix)
    crs = load(crs_from).head.crs if crs_from else None
    if crs_from and not crs:
        raise InputError(f"{crs_from}: names no coordinate system")

    stream = load(cloud, columns)
    result = moved(stream, np.linalg.inv(transform) if invert else transform, crs or stream.head.crs)
    check_digits(matrix, (result if invert else stream).head.points)
    save(output, result, force)
    if stream.head.crs and not crs:
        note(f"The coordinate system of {cloud} was not changed; --crs-from TARGET sets the target's.")
