"""The product's version, which calibrations and reports record."""

VERSION = "0.1.0"
