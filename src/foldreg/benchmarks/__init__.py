"""Benchmarks on real scans: each suite lists pairs, one runner tries methods on them, and one store keeps the rows."""
