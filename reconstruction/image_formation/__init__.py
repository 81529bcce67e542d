"""This is the one model of how a surface looks in the photographs, with its stray light and its errors."""
