"""Matching, pose hypotheses, evidence, refinement and the verdict."""
