"""The registry of the methods under test, behind one signature."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import foldreg
from foldreg.benchmarks import peers
from foldreg.benchmarks.views import SensorView
from foldreg.errors import InputError, require_extra
from foldreg.methods import METHODS, working_resolution

FOLDREG, OPEN3D, KISS_MATCHER = "foldreg", "open3d", "kiss-matcher"
PEERS = (OPEN3D, KISS_MATCHER)
GICP_SUFFIX = "+gicp"
METHOD_NAMES = [FOLDREG, *METHODS, *PEERS, *(peer + GICP_SUFFIX for peer in PEERS)]
_VOXELS_IN_A_VIEW = 2500  # gives about the size that foldreg first looks at


class Estimate(NamedTuple):
    """A method's 4x4 from source into target, with its own opinion of it if it has one."""

    transform: np.ndarray | None
    verdict: str | None = None
    confidence: float | None = None


@dataclass(frozen=True)
class PoseMethod:
    """`prepare` is the work on one view, and `estimate` takes the prepared source and target.

    Both also get the voxel size that the suite suggests. By default a view is passed on as it is.
    """

    name: str
    estimate: Callable[..., Estimate]
    gives_verdict: bool = False
    prepare: Callable[[SensorView, float], Any] = lambda view, _: view


Method = PoseMethod  # as the docs name it


def method_named(name: str, *, threads: int | None = None, shared_views: bool = False, **options: Any) -> PoseMethod:
    """One of `METHOD_NAMES`. `options` are for `foldreg.register`, such as `refine` and `model`.

    `shared_views` says that each prepared view meets many others, so that foldreg gains by describing it first.
    """
    if name == FOLDREG:
        prepare = partial(_describe, model=options.get("model")) if shared_views else _geometry
        return PoseMethod(name, partial(_register, threads=threads, **options), True, prepare)
    if name in METHODS:
        return PoseMethod(
            name,
            lambda source, target, _: Estimate(METHODS[name].align(source, target)),
            prepare=lambda view, _: METHODS[name].prepare(view.cloud, classic_resolution(view)),
        )
    peer_version(name)
    if threads and name.startswith(OPEN3D):
        require_extra(OPEN3D, "peers").utility.set_max_threads(threads)  # on several, its RANSAC varies between runs
    describe, find_pose = (
        (peers.open3d_fpfh, peers.open3d_ransac)
        if name.startswith(OPEN3D)
        else (lambda view, _: view, peers.kiss_matcher_pose)  # it has no call that describes one view
    )

    def estimate(source: tuple[SensorView, Any], target: tuple[SensorView, Any], voxel_size: float) -> Estimate:
        pose = find_pose(source[1], target[1], voxel_size)
        refined = name.endswith(GICP_SUFFIX)
        return Estimate(peers.gicp_pose(source[0], target[0], pose, voxel_size, threads) if refined else pose)

    return PoseMethod(name, estimate, prepare=lambda view, voxel_size: (view, describe(view, voxel_size)))


def peer_version(name: str) -> str:
    """The version of a method's library, or nothing for foldreg's own.

    It is imported now, so that a missing one is not scored as failing every pair.
    """
    if name not in METHOD_NAMES:
        raise InputError(f"method {name!r}: unknown; choose from {', '.join(METHOD_NAMES)}")
    if (peer := name.removesuffix(GICP_SUFFIX)) not in PEERS:
        return ""
    try:
        require_extra(peer.replace("-", "_"), "peers")
    except ImportError as error:  # installed, but without a system library
        raise InputError(f"method {name!r}: {error}") from error
    return version(peer)


def classic_resolution(view: SensorView) -> float:
    return working_resolution(view.resolution, view.usual_count)


def _geometry(view: SensorView, _: float) -> Any:
    """The points, with the faces of a mesh, and nothing that tells of the sensor."""
    return view.points if view.cloud.faces is None else foldreg.Cloud(view.cloud.points, faces=view.cloud.faces)


def _describe(view: SensorView, _: float, model: Path | None) -> Any:
    # `register` picks a pair's voxel sizes in steps from this one, so one size for the set lets pairs share work.
    voxel_size = view.resolution * math.sqrt(view.usual_count / _VOXELS_IN_A_VIEW)
    try:
        return foldreg.describe(view.points, voxel_size=voxel_size, model=model)
    except InputError:  # a view far from the usual size
        return foldreg.describe(view.points, model=model)


def _register(source: Any, target: Any, _: float, **options: Any) -> Estimate:
    result = foldreg.register(source, target, **options)
    return Estimate(result.transform, str(result.verdict), float(result.confidence))
