"""These modules normalise the photographs into colours with their noise, and choose the pixels to solve."""
