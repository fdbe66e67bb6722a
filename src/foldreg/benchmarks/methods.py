"""The methods under test, behind one signature."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import numpy as np

import foldreg
from foldreg.benchmarks import peers
from foldreg.benchmarks.pairs import Scan
from foldreg.errors import InputError

PEERS = {"open3d": ("open3d", peers.open3d_pose), "kiss-matcher": ("kiss_matcher", peers.kiss_matcher_pose)}
GICP_SUFFIX = "+gicp"
METHOD_NAMES = ["foldreg", *(peer + suffix for peer in PEERS for suffix in ("", GICP_SUFFIX))]


@dataclass(frozen=True, eq=False)
class Estimate:
    """A method's 4x4 from source into target, with its own opinion of it if it has one."""

    transform: np.ndarray
    verdict: str | None = None
    confidence: float | None = None


@dataclass(frozen=True)
class Method:
    """`estimate` takes the source, the target and the voxel size that the suite suggests to peers."""

    name: str
    estimate: Callable[[Scan, Scan, float], Estimate]
    gives_verdict: bool = False


Describer = Callable[[Scan, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Takes a scan and (K, 3) keypoints; gives the (K, 3) points described and their (K, D) features."""


def method_named(name: str, *, refine: bool = True, peer_voxel_size: float | None = None) -> Method:
    """One of `METHOD_NAMES`. `refine` is foldreg's; `peer_voxel_size` overrides the suites' own."""
    if name == "foldreg":
        return Method(name, partial(_estimate_with_foldreg, refine=refine), gives_verdict=True)
    find_pose = PEERS[installed_peer(name)][1]

    def estimate(source: Scan, target: Scan, suggested_voxel_size: float) -> Estimate:
        voxel_size = peer_voxel_size or suggested_voxel_size
        pose = find_pose(source, target, voxel_size)
        return Estimate(peers.gicp_pose(source, target, pose, voxel_size) if name.endswith(GICP_SUFFIX) else pose)

    return Method(name, estimate)


def describers_named(names: Sequence[str], voxel_size: float) -> dict[str, Describer]:
    """The descriptors of these methods. KISS-Matcher's cannot be asked for chosen keypoints, and is left out."""
    known = {"foldreg": _describe_with_foldreg, "open3d": peers.open3d_features}
    libraries = [name if name == "foldreg" else installed_peer(name) for name in names]
    return {library: partial(known[library], voxel_size=voxel_size) for library in libraries if library in known}


def _estimate_with_foldreg(source: Scan, target: Scan, _: float, refine: bool) -> Estimate:
    result = foldreg.register(source.points, target.points, refine=refine)
    return Estimate(result.transform, str(result.verdict), float(result.confidence))


def _describe_with_foldreg(scan: Scan, keypoints: np.ndarray, voxel_size: float) -> tuple[np.ndarray, np.ndarray]:
    found = foldreg.describe(scan.points, keypoints=keypoints, voxel_size=voxel_size)
    return found.points, found.features


def installed_peer(method_name: str) -> str:
    """The peer behind a method, imported now so that a missing one is not scored as failing every pair."""
    if method_name not in METHOD_NAMES:
        raise InputError(f"method {method_name!r}: unknown; choose from {', '.join(METHOD_NAMES)}")
    peer = method_name.removesuffix(GICP_SUFFIX)
    try:
        import_module(PEERS[peer][0])
    except ImportError as error:
        raise InputError(f"method {method_name!r}: {error}; it needs the foldreg[peers] extra") from error
    return peer
