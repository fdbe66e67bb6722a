"""Depth frames with poses into fragments, by TSDF fusion."""

from foldreg.fusion.fragments import Fragment, Fusion, fuse

__all__ = ["Fragment", "Fusion", "fuse"]
