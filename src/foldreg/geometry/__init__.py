"""Transforms, thinning, neighbours, normals, pair features and scale, all on plain arrays."""
