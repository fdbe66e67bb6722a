"""The stages of `compare`: read in tiles, measure against the reference, and judge by the tolerance."""
