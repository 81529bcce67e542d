"""From a recorded sweep to a calibration: board tracking, intrinsics, and the colour field."""
