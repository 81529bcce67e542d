"""Whether a calibration is still right: the reference check, and verifying against artefacts of known shape."""
