"""The one model of what a surface looks like in the photographs."""
