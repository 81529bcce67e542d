"""Moving scenes: each frame starts from the last, and its flash is moved to the moment of its pattern."""
