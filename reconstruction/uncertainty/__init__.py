"""How far each point may lie from the truth."""
