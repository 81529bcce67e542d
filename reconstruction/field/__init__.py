"""The colour field, its geometry, and the calibration file that holds them."""
