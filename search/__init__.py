"""Finding low-rank decompositions of bilinear maps."""
