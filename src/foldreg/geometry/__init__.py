"""Transforms, downsampling, neighbours, normals, pair features and scale, all on plain arrays."""
