"""From a capture and a calibration to a surface."""
