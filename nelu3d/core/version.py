"""The product's version, which calibrations and reports record."""

VERSION = "0.3.0"
