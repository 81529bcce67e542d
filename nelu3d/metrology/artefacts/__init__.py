"""Spheres, flats and ball bars of known size, and the record of a rig's verification with one."""
