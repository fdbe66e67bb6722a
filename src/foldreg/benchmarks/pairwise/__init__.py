"""The pairwise benchmark of Petrelli and Di Stefano (2015): every pair of a set's views, judged after GICP."""
