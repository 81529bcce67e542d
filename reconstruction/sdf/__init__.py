"""An SDF is optimised against the photographs: by Gauss-Newton in `optimising.py`, or as published in `paper.py`."""
