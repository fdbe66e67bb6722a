"""Align 3D scans with no initial guess."""
