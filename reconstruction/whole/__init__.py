"""Whole objects: each view is solved alone, and then all of them make one surface."""
