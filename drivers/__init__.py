"""Cameras, projectors and stages, each kind behind one contract."""
