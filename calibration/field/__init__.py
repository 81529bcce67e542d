"""Learning the colour field from the light on the board, validating it, and bounding the volume that it covers."""
