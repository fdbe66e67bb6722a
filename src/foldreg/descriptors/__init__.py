"""Rotation-invariant point descriptors."""
