"""The multiresolution hash encoding."""
