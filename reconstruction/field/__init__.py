"""The colour field gives the projector's colour at each point in space. A calibration file stores it."""
