"""Calibrations and reports record this version."""

VERSION = "0.3.0"
