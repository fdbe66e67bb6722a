"""Align 3D scans with no initial guess.

>>> result = foldreg.register("source.ply", "target.ply")
>>> result.verdict, result.transform
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foldreg.cloud import Cloud
    from foldreg.comparison import compare
    from foldreg.description import Description, describe
    from foldreg.deviation.result import Comparison
    from foldreg.errors import InputError, ResourceError
    from foldreg.finding import find
    from foldreg.fusion import Fusion, fuse
    from foldreg.io import read, write
    from foldreg.multiview.alignment import align
    from foldreg.multiview.result import Alignment
    from foldreg.pose.result import Registration
    from foldreg.registration import refine, register

__all__ = [
    "Alignment",
    "Cloud",
    "Comparison",
    "Description",
    "Fusion",
    "InputError",
    "Registration",
    "ResourceError",
    "align",
    "compare",
    "describe",
    "find",
    "fuse",
    "read",
    "refine",
    "register",
    "write",
]

# Loaded on first use, so that `foldreg --help` and reading a file do not wait for Numba and onnxruntime.
_HOMES = {
    "Alignment": "multiview.result",
    "Cloud": "cloud",
    "Comparison": "deviation.result",
    "Description": "description",
    "Fusion": "fusion",
    "InputError": "errors",
    "Registration": "pose.result",
    "ResourceError": "errors",
    "align": "multiview.alignment",
    "compare": "comparison",
    "describe": "description",
    "find": "finding",
    "fuse": "fusion",
    "read": "io",
    "refine": "registration",
    "register": "registration",
    "write": "io",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'foldreg' has no attribute {name!r}")
    return getattr(import_module(f"foldreg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
