"""Refining a surface to a fraction of a pixel."""
