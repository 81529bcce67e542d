"""Calibrating with no stage: where the board has stood, where to prop it next, and photographing it there."""
