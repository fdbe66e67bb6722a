"""The four coarse methods that Petrelli and Di Stefano compared. None of them uses a network."""

from foldreg.methods import bsl12, four_pcs, reloc, spin_matching
from foldreg.methods.method import Method, Prepared, working_resolution

__all__ = ["METHODS", "Method", "Prepared", "working_resolution"]

METHODS = {
    "reloc": Method(reloc.describe, reloc.find_pose),
    "spin-images": Method(spin_matching.describe, spin_matching.find_pose),
    "4pcs": Method(four_pcs.describe, four_pcs.find_pose),
    "bsl12": Method(bsl12.describe, bsl12.find_pose),
}
