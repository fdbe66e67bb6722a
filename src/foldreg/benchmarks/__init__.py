"""Benchmarks on real scans: each suite lists pairs, and one runner tries every method on them."""
