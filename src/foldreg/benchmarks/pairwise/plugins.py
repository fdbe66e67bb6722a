"""Methods named as `package.module:function`. This module imports little, so that a child starts quickly."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from foldreg.benchmarks.pairwise.views import View
from foldreg.benchmarks.truths import is_rigid
from foldreg.executors.fingerprint import digest_files


@dataclass(frozen=True)
class Plugin:
    """Where to find a method. A module that is one file on its own has its `text` here, and so reaches any worker."""

    name: str
    module: str
    function: str
    fingerprint: str = ""
    file: str = ""
    text: bytes | None = None

    def __call__(self) -> "Loaded":
        """Import the method, which only a child process should do."""
        if self.text is None:
            module = import_module(self.module)
        else:
            module = sys.modules[self.module] = ModuleType(self.module)
            module.__file__, module.__package__ = self.file, self.module.rpartition(".")[0]
            exec(compile(self.text, self.file, "exec"), vars(module))
        function: Any = reduce(getattr, self.function.split("."), module)
        return Loaded(function)


class Loaded:
    """A method's function, with the same two steps whether or not it has a `prepare` of its own."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._prepare = function, getattr(function, "prepare", None)
        try:
            signature = inspect.signature(function)
        except ValueError:  # compiled functions may not tell
            self._takes_resolution = False
        else:
            self._takes_resolution = "resolution" in signature.parameters
            try:
                signature.bind("source", "target", **self._keywords(1.0))
            except TypeError:
                raise TypeError("it must take (source, target) or (source, target, resolution)") from None

    def prepare(self, view: View) -> tuple[Any, float]:
        return self._prepare(view) if self._prepare else view.points, view.resolution

    def __call__(self, source: tuple[Any, float], target: tuple[Any, float]) -> np.ndarray | None:
        # Copies, since later pairs need the points as they were.
        views = [view if self._prepare else view.copy() for view, _ in (source, target)]
        answer = self._function(*views, **self._keywords(source[1]))
        if answer is None:
            return None
        if np.shape(answer) != (4, 4) or not is_rigid(pose := np.asarray(answer, np.float64)):
            raise ValueError("the answer is neither None nor a rigid 4x4 matrix")
        return pose

    def _keywords(self, resolution: float) -> dict[str, float]:
        return {"resolution": resolution} if self._takes_resolution else {}


def examine(_: Any, plugin: Plugin) -> Plugin:
    """Load a plug-in and take the digest of its code, so that a run is not resumed after the method has changed."""
    plugin()
    names = plugin.module.split(".")
    outwards = (sys.modules[".".join(names[:count])] for count in range(1, len(names) + 1))
    file = Path(next((found for module in outwards if (found := getattr(module, "__file__", None))), sys.executable))
    if file.name == "__init__.py":
        files = sorted(path for path in file.parent.rglob("*") if path.suffix in (".py", ".so", ".pyd"))
        return replace(plugin, fingerprint=digest_files(files))
    text = file.read_bytes() if file.suffix == ".py" else None
    return replace(plugin, fingerprint=digest_files([file]), file=str(file), text=text)
