"""Finding the depth of each pixel, with no starting surface."""
