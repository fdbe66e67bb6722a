"""Reading and writing clouds and matrices, with one module for each format."""

from foldreg.io.files import as_cloud, as_stream, check_output, open_stream, read, write
from foldreg.io.matrix import read_matrix, write_matrix
from foldreg.io.meshes import surface_points
from foldreg.io.moving import move
from foldreg.io.streams import Stream

__all__ = [
    "Stream",
    "as_cloud",
    "as_stream",
    "check_output",
    "move",
    "open_stream",
    "read",
    "read_matrix",
    "surface_points",
    "write",
    "write_matrix",
]
