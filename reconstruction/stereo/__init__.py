"""These modules find each pixel's depth with no starting surface. `fast_solve.py` runs them in order."""
