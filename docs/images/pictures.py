"""Draw the pictures of docs/pictures.md from generated scans. Needs the `train` and `plot` extras.

Run it as `python docs/images/pictures.py [RUN]`, where RUN is the folder of a ppf-foldnet training.
"""

import sys
from pathlib import Path

import numpy as np

from foldreg import Cloud
from foldreg.benchmarks.plots.patch_pictures import plot_map, plot_signatures
from foldreg.benchmarks.plots.pictured import Look
from foldreg.benchmarks.plots.scan_pictures import plot_colours, plot_matches
from foldreg.benchmarks.plots.signatures import plot_reconstructions
from foldreg.geometry.transforms import apply_transform, invert, random_motion
from foldreg.training.scenes import generate_scans

if __name__ == "__main__":
    rng, folder, look = np.random.default_rng(10), Path(__file__).parent, Look(radius=0.3, up="z")
    scans = [scan.points for scan in generate_scans("room", rng)]
    motion = random_motion(rng, reach=3)
    source, target = Cloud(apply_transform(motion, scans[1]), name="source"), Cloud(scans[3], name="target")
    plot_signatures(folder / "signatures.webp", target, look, overwrite=True)
    plot_map(folder / "map.webp", scans, look, overwrite=True)
    plot_colours(folder / "colours.webp", [target, source], look, overwrite=True)
    plot_matches(folder / "matches.webp", source, target, look, invert(motion), overwrite=True)
    for run in sys.argv[1:]:
        plot_reconstructions(folder / "reconstructions.webp", Path(run), overwrite=True)
