"""Describing a new rig, and testing it."""
