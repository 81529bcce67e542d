"""The Python API: acquisition, the workspace, patterns and measuring."""
