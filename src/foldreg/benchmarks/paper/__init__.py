"""The experiments of the PPF-FoldNet paper, on 3DMatch's fragments."""
