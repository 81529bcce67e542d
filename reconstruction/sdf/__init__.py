"""The neural SDF, volume-rendered through the frozen colour field."""
