"""Driving the devices: exposures, captures and the stage."""
