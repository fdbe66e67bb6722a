"""Loading a method in a child process: one of the registry's, or a plug-in named as `package.module:function`."""

import inspect
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from foldreg.benchmarks.methods import (
    FOLDREG,
    GICP_SUFFIX,
    KISS_MATCHER,
    METHOD_NAMES,
    OPEN3D,
    Estimate,
    PoseMethod,
    classic_resolution,
    method_named,
    peer_version,
)
from foldreg.benchmarks.pairwise.isolation import ChildFailedError, ChildProcess
from foldreg.benchmarks.results import model_digest
from foldreg.benchmarks.truths import is_rigid
from foldreg.benchmarks.views import SensorView
from foldreg.errors import InputError
from foldreg.executors.fingerprint import code_fingerprint, digest_files

TRUTH = "truth"
"""Stands for a method that knows every true pose. It shows which pairs GICP itself spoils."""
_PEER_VOXEL_SIZES = {OPEN3D: 3.0, KISS_MATCHER: 2.0}  # in mesh resolutions; the best on the tuning sets


@dataclass(frozen=True)
class MethodLoader:
    """Where to find a method. A plug-in that is one file on its own has its `text` here, and so reaches any worker."""

    name: str
    fingerprint: str = ""
    model: Path | None = None
    file: str = ""
    text: bytes | None = None

    @property
    def is_plugin(self) -> bool:
        return ":" in self.name

    def steps(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """The work on a view, and that on two prepared views. It imports a plug-in, so only a child may call it."""
        built_in: dict[str, Any] = {"threads": 1, "shared_views": True, "refine": False, "model": self.model}
        method = _as_method(self.name, self._import()) if self.is_plugin else method_named(self.name, **built_in)
        voxels = _PEER_VOXEL_SIZES.get(self.name.removesuffix(GICP_SUFFIX))

        def prepare(view: SensorView) -> tuple[Any, float]:
            length = voxels * classic_resolution(view) if voxels else view.resolution
            return method.prepare(view, length), length

        return prepare, lambda source, target: method.estimate(source[0], *target).transform

    def _import(self) -> Any:
        module_name, _, function = self.name.partition(":")
        if self.text is None:
            module = import_module(module_name)
        else:
            module = sys.modules[module_name] = ModuleType(module_name)
            module.__file__, module.__package__ = self.file, module_name.rpartition(".")[0]
            exec(compile(self.text, self.file, "exec"), vars(module))
        return reduce(getattr, function.split("."), module)


def find_loader(name: str, model: Path | None = None) -> MethodLoader:
    """A method that cannot be imported is refused now. `model` is for foldreg."""
    if name == TRUTH:
        return MethodLoader(name, code_fingerprint())
    if name in METHOD_NAMES:
        model = model if name == FOLDREG else None
        return MethodLoader(name, code_fingerprint() + peer_version(name) + model_digest(model), model)
    module, _, function = name.partition(":")
    if not all(word.isidentifier() for part in (module, function) for word in part.split(".")):
        known = ", ".join([*METHOD_NAMES, TRUTH])
        raise InputError(f"method {name!r}: unknown; give package.module:function, or one of {known}")
    with closing(ChildProcess()) as child:
        try:
            return child.ask(_examine, MethodLoader(name)).value
        except ChildFailedError as failure:
            raise InputError(f"method {name!r}: cannot be loaded: {failure}") from failure


def _as_method(name: str, function: Callable[..., Any]) -> PoseMethod:
    own_prepare = getattr(function, "prepare", None)
    try:
        signature = inspect.signature(function)
        keywords = ["resolution"] if "resolution" in signature.parameters else []
        signature.bind("source", "target", **dict.fromkeys(keywords))
    except ValueError:  # compiled functions may not tell
        keywords = []
    except TypeError:
        raise TypeError("it must take (source, target) or (source, target, resolution)") from None

    def estimate(source: Any, target: Any, resolution: float) -> Estimate:
        views = (source, target) if own_prepare else (source.copy(), target.copy())  # later pairs need the points
        answer = function(*views, **dict.fromkeys(keywords, resolution))
        if answer is not None and (np.shape(answer) != (4, 4) or not is_rigid(answer := np.asarray(answer, float))):
            raise ValueError("the answer is neither None nor a rigid 4x4 matrix")
        return Estimate(answer)

    return PoseMethod(name, estimate, prepare=lambda view, _: own_prepare(view) if own_prepare else view.points)


def _examine(_: Any, loader: MethodLoader) -> MethodLoader:
    """Load a plug-in and take the digest of its code, so that a run is not resumed after the method has changed."""
    loader.steps()
    names = loader.name.partition(":")[0].split(".")
    outwards = (sys.modules[".".join(names[:count])] for count in range(1, len(names) + 1))
    file = Path(next((found for module in outwards if (found := getattr(module, "__file__", None))), sys.executable))
    if file.name == "__init__.py":
        files = sorted(path for path in file.parent.rglob("*") if path.suffix in (".py", ".so", ".pyd"))
        return replace(loader, fingerprint=digest_files(files))
    text = file.read_bytes() if file.suffix == ".py" else None
    return replace(loader, fingerprint=digest_files([file]), file=str(file), text=text)
