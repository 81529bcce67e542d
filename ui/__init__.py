"""The command line and the window. They call the Python API and hold no logic of their own."""
