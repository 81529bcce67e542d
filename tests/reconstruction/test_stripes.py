"""Aligning the stripes removes the field's own ripple, and must leave real ridges standing."""

from dataclasses import replace

import numpy as np
from nelu3d.drivers.virtual import scenes
from nelu3d.drivers.virtual.shapes import box
from nelu3d.reconstruction.pipeline import reconstruct
from nelu3d.reconstruction.settings import LightSettings, Settings

from tests.reconstruction.bench import Bench


def errors_mm(name, calibration):
    """Without, and with."""
    bench = Bench()
    capture, choices = bench.scan(name), (Settings(light=LightSettings(most_stripe_shift=0)), Settings())
    return [bench.score(reconstruct(capture, calibration, settings=settings))[1] for settings in choices]


def test_aligning_the_stripes_brings_a_sphere_nearer_to_the_truth(virtual_calibration):
    without, aligned = errors_mm("sphere", virtual_calibration)
    assert aligned < 0.9 * without


def test_ridges_that_run_along_the_stripes_are_kept(virtual_calibration, monkeypatch):
    height_mm = 0.1

    def corrugated(points):
        return box(points, (0, 2, 0), (60, 48, 4)) + height_mm * np.sin(0.6 * points[0])

    monkeypatch.setitem(scenes.STILL, "flat", replace(scenes.STILL["flat"], distance=corrugated))
    without, aligned = errors_mm("flat", virtual_calibration)
    assert aligned < without + 0.03 * height_mm
