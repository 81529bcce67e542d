"""The ways to fit a sweep and to reconstruct a scan. Light to import, so that a front end can list them."""

from enum import StrEnum


class Method(StrEnum):
    refined = "refined"
    sdf = "sdf"
    preview = "preview"
    lookup = "lookup"
    paper = "paper"


class Coordinates(StrEnum):
    light_ray = "light-ray"
    plain = "plain"
