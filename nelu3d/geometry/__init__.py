"""Geometry and estimation that know nothing of scanners. Only NumPy, SciPy and OpenCV are imported here."""
