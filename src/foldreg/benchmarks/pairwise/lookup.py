"""From the name that a user gives to a method."""

from importlib.metadata import version

from foldreg.benchmarks.methods import PEERS, installed_peer
from foldreg.benchmarks.pairwise.isolation import Child, ChildFailedError
from foldreg.benchmarks.pairwise.plugins import Plugin, examine
from foldreg.errors import InputError
from foldreg.executors.fingerprint import code_fingerprint

BUILT_IN = {
    "foldreg": "default",
    "reloc": "reloc",
    "spin-images": "spin_images",
    "4pcs": "four_pcs",
    "bsl12": "bsl12",
    "open3d": "open3d_fpfh",
    "kiss-matcher": "kiss_matcher",
}
DEFAULT_METHODS = [name for name in BUILT_IN if name not in PEERS]
TRUTH = "truth"
"""Stands for a method that knows every true pose. It shows which pairs GICP itself spoils."""


def find_plugin(name: str) -> Plugin:
    """The method of a short name or of `package.module:function`. One that cannot be imported is refused now."""
    if name == TRUTH:
        return Plugin(name, "", "", code_fingerprint())
    if name in BUILT_IN:
        peer_version = version(PEERS[installed_peer(name)][0]) if name in PEERS else ""
        return Plugin(name, f"{__package__}.built_in", BUILT_IN[name], code_fingerprint() + peer_version)
    module, _, function = name.partition(":")
    if not all(word.isidentifier() for part in (module, function) for word in part.split(".")):
        known = ", ".join([*BUILT_IN, TRUTH])
        raise InputError(f"method {name!r}: unknown; give package.module:function, or one of {known}")
    child = Child()
    try:
        return child.ask(examine, Plugin(name, module, function)).value
    except ChildFailedError as failure:
        raise InputError(f"method {name!r}: cannot be loaded: {failure}") from failure
    finally:
        child.close()
