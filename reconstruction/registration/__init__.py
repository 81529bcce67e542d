"""These modules bring the views of a whole object into one frame, with no markers. `register.py` runs them."""
