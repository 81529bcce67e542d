"""A simulated rig behind the same contracts as the real devices."""
