"""Tracking the board through a sweep by its corners and by the stage's positions, and placing a known board."""
