"""The light on the board at each stop, and what it says of the poses and of the projector's centre."""
