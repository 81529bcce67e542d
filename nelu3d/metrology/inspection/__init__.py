"""What is done with a finished mesh: features, comparison with CAD, plans, verdicts, reports and export.

SciPy's parts are reached through `scipy.`, which loads each when it is first used: the viewer opens without them.
"""
