"""The images that the projector shows."""

from nelu3d.scanner.patterns.sets import PatternSet, finer_waves, make_patterns

__all__ = ["PatternSet", "finer_waves", "make_patterns"]
