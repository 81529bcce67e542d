"""The images that the projector shows."""

from nelu3d.scanner.patterns.sets import PatternSet, fine_waves, make_patterns, thorough_patterns

__all__ = ["PatternSet", "fine_waves", "make_patterns", "thorough_patterns"]
