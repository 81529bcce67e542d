"""From a recorded sweep to a calibration. Start at `fit.py`, which calls on the folders in turn."""
