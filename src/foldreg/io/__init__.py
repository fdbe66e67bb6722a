"""Reading and writing clouds and matrices, with one module for each format."""

from foldreg.io.files import as_cloud, check_output, read, write
from foldreg.io.matrix import read_matrix, write_matrix
from foldreg.io.meshes import surface_points
from foldreg.io.moving import move

__all__ = ["as_cloud", "check_output", "move", "read", "read_matrix", "surface_points", "write", "write_matrix"]
