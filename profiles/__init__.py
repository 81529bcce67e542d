"""Rig profiles: their models and the bundled TOML files."""
