"""The look that all plots share, and how they are saved."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from foldreg.errors import InputError, require_extra
from foldreg.io.atomic import atomic_write, check_writable

FORMATS = (".png", ".jpg", ".jpeg", ".webp", ".svg", ".pdf")
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#6a51a3", "#444444")  # for any eyes

_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": "medium",
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "text.parse_math": False,  # labels are the user's text
    "savefig.dpi": 130,
}


def check_picture_path(path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Raise InputError if a picture could not be drawn to `path`, so that a long job can fail before it starts."""
    require_extra("matplotlib", "plot")
    if Path(path).suffix.lower() not in FORMATS:
        raise InputError(f"{path}: a picture's name must end in one of {', '.join(FORMATS)}")
    check_writable(path, overwrite=overwrite)


@contextmanager
def drawing(path: str | os.PathLike[str], inches: tuple[float, float], *, overwrite: bool = False) -> Iterator[Any]:
    """Yield a Matplotlib figure, and save it when the block ends. It needs no display."""
    check_picture_path(path, overwrite=overwrite)
    with require_extra("matplotlib", "plot").rc_context(_STYLE):
        figure = require_extra("matplotlib.figure", "plot").Figure(inches, layout="constrained")
        yield figure
        with atomic_write(path, overwrite=overwrite) as temporary:
            figure.savefig(temporary)
