"""These modules make the reported points and triangles: from one depth map, or by fusing the views of an object."""
