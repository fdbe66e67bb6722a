"""The networks and constants that were trained together, as the one value that the search takes."""

from dataclasses import dataclass
from pathlib import Path

from foldreg.descriptors import ppf_pyramid
from foldreg.descriptors.networks import Device, Weights, load_network

RANKER = Path(__file__).parent / "pose" / "ranker.onnx"
MATCHER = RANKER.with_name("matcher.onnx")


@dataclass(frozen=True, repr=False)
class Model:
    """By default, the shipped one. A user's files are held as bytes, so that they travel to a cluster's workers."""

    descriptor: Weights = ppf_pyramid.WEIGHTS
    ranker: Weights = RANKER
    matcher: Weights = MATCHER
    sharpness: float = ppf_pyramid.SHARPNESS  # which the matcher has built in
    device: Device = "cpu"

    def load(self) -> Model:
        """Load the descriptor network now, before two threads would each do it."""
        load_network(self.descriptor, self.device)
        return self
