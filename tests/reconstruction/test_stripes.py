"""Mending the stripes removes the field's own ripple, and must leave real ridges standing."""

from dataclasses import replace

import numpy as np
from nelu3d.drivers.virtual import scenes
from nelu3d.drivers.virtual.shapes import box
from nelu3d.reconstruction.light import interreflection
from nelu3d.reconstruction.pipeline import reconstruct

from tests.reconstruction.bench import Bench


def errors_mm(name, calibration, monkeypatch):
    """Without, and with."""
    bench = Bench()
    capture = bench.scan(name)
    mended = reconstruct(capture, calibration)
    monkeypatch.setattr(interreflection, "with_stripes_mended", lambda surface: surface.view)
    return [bench.score(result)[1] for result in (reconstruct(capture, calibration), mended)]


def test_mending_the_stripes_brings_a_sphere_nearer_to_the_truth(virtual_calibration, monkeypatch):
    without, mended = errors_mm("sphere", virtual_calibration, monkeypatch)
    assert mended < 0.9 * without


def test_ridges_that_run_along_the_stripes_are_kept(virtual_calibration, monkeypatch):
    height_mm = 0.1

    def corrugated(points):
        return box(points, (0, 2, 0), (60, 48, 4)) + height_mm * np.sin(0.6 * points[0])

    monkeypatch.setitem(scenes.STILL, "flat", replace(scenes.STILL["flat"], distance=corrugated))
    without, mended = errors_mm("flat", virtual_calibration, monkeypatch)
    assert mended < without + 0.03 * height_mm
