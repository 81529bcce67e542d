"""Driving the devices: exposures, captures, the stage and the sweep."""
