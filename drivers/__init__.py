"""Cameras, projectors and stages are driven from here. Each kind has one contract."""
