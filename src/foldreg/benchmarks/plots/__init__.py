"""The PPF-FoldNet paper's charts and pictures."""
