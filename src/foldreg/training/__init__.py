"""Everything that makes the shipped weights. The only package that imports torch."""
