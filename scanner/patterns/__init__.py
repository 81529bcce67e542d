"""The images that the projector shows."""

from nelu3d.scanner.patterns.sets import PatternSet, make_patterns

__all__ = ["PatternSet", "make_patterns"]
