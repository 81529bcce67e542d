"""Measuring on a finished mesh: inspection against CAD, the artefacts that verify a rig, and their reports."""
