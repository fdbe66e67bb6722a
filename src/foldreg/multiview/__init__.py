"""Many scans into one frame."""

from foldreg.multiview.result import Alignment, Link

__all__ = ["Alignment", "Link"]
