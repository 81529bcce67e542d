"""This package holds the models of a rig profile, and the bundled TOML files."""
