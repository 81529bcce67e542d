"""Learning the colour field from the light on the board."""
