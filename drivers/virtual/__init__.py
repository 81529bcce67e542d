"""The simulated rig meets the same contracts as the real devices."""
