"""Finding the board in a photograph."""
