"""The light on the board at each stop, and what it says of the poses, the projector and the camera's response."""
