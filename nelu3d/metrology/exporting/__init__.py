"""A mesh is made ready for other programs here: closed, tidied, simplified and textured."""
