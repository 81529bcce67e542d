"""What is done with a finished mesh: picking, distances, fits, cropping, comparison with CAD, and export.

SciPy's parts are reached through `scipy.`, which loads each when it is first used: the viewer opens without them.
"""
