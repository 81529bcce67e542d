"""Bringing the views of a whole object into one frame, with no markers."""
