"""These modules notice that the projector has moved since the calibration, and follow it.

Patterns that slide along the baseline look exactly like an object at another depth, so no scan can notice them by
itself. The backdrop is the reference: it was photographed while the calibration was known to hold.
"""
