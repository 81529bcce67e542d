"""Light that does not come straight from the projector, and shading."""
