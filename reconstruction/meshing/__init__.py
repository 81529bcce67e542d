"""From a solved surface to the points and triangles that may be reported."""
