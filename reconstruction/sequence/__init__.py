"""In a moving scene each frame starts from the last, and its flash is warped to the moment of its pattern."""
