"""PPF signatures: a patch's pair features as a picture that loses none of them."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foldreg.benchmarks.plots.figures import drawing
from foldreg.errors import InputError
from foldreg.io.named_arrays import read_arrays

RECONSTRUCTIONS_FILE = "reconstructions.npz"
_HALF_TURN = np.linspace(0, np.pi, 48)
_RIM = np.column_stack([np.sin(_HALF_TURN), np.cos(_HALF_TURN)])


class Signature(NamedTuple):
    """Each pair once n_r is rotated onto +z, and d about z into the x-z plane."""

    places: np.ndarray  # (R, 2) d's x and z, in radii
    normals: np.ndarray  # (R, 3) with y >= 0, since the features cannot tell a pair from its mirror image

    @classmethod
    def of(cls, pairs: np.ndarray) -> Signature:
        """From (R, 4) pair features. A decoder's may not be those of any real pair, and get the nearest normal."""
        to_reference, to_other, between, distance = pairs.T
        sine, cosine, z = np.sin(to_reference), np.cos(to_reference), np.cos(between)
        reach = np.abs(np.sin(between))
        x = np.clip((np.cos(to_other) - z * cosine) / np.maximum(sine, 1e-6), -reach, reach)
        normals = np.column_stack([x, np.sqrt(np.abs(reach**2 - x**2)), z])
        return cls(np.column_stack([distance * sine, distance * cosine]), normals)

    @property
    def colours(self) -> np.ndarray:
        """(R, 3) red, green and blue from the normals' x, y and z."""
        return np.clip(self.normals * (0.6, 0.55, 0.42) + (0.42, 0.36, 0.52), 0, 1)


def draw_signature(axes: Any, pairs: np.ndarray, dot: float, centre: Any = (0, 0), radius: float = 1.0) -> None:
    """A half disc whose straight side is the keypoint's normal. What stands out from the surface is drawn above."""
    signature, corner = Signature.of(pairs), np.subtract(centre, (radius / 2, 0))
    axes.fill(*(corner + radius * _RIM).T, facecolor="#f6f6f6", edgecolor="#b8b8b8", linewidth=0.6, zorder=2)
    places = corner + radius * signature.places * (1, -1)  # d points at the keypoint
    axes.scatter(*places.T, s=dot, c=signature.colours, linewidths=0, zorder=3, rasterized=True)


def plot_reconstructions(path: Path, run: Path, *, overwrite: bool = False) -> None:
    """How a few patches were rebuilt as the training in the folder `run` went on: a row for each patch."""
    steps, patches, rebuilt = _read_reconstructions(run / RECONSTRUCTIONS_FILE if run.is_dir() else run)
    titles = [*(f"step {step:,}" for step in steps), "the patch"]
    with drawing(path, (0.95 * len(titles), 0.3 + 1.3 * len(patches)), overwrite=overwrite) as figure:
        axes = figure.subplots()
        for column, (title, shown) in enumerate(zip(titles, [*rebuilt, patches], strict=True)):
            axes.text(1.5 * column, 1.15, title, ha="center", fontsize=9)
            for row, pairs in enumerate(shown):
                draw_signature(axes, pairs, 90 / np.sqrt(len(pairs)), (1.5 * column, -2.15 * row))
        axes.set(xlim=(-0.7, 1.5 * len(titles) - 0.8), ylim=(1.05 - 2.15 * len(patches), 1.4), aspect=1)
        axes.set_axis_off()


def _read_reconstructions(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if path.suffix.lower() != ".npz" or not path.exists():
        raise InputError(f"{path}: not found; give the folder of a `foldreg train --network ppf-foldnet` run")
    version, steps, patches, rebuilt, kind = read_arrays(
        path, ["format_version", "steps", "patches", "rebuilt"], ["pair_feature"]
    )
    if version.tolist() != 1:
        raise InputError(f"{path}: has format {version}, which needs a newer foldreg")
    if str(kind) != "paper":
        raise InputError(f"{path}: was trained on {kind}, and only the paper's pair features have a signature")
    fitting = steps.ndim == 1 and rebuilt.shape[:2] == steps.shape + patches.shape[:1]
    if not (fitting and patches.shape[2:] == rebuilt.shape[3:] == (4,) and patches.size and rebuilt.size):
        raise InputError(f"{path}: is damaged: its steps, patches and reconstructions do not fit together")
    return steps, patches, rebuilt
