"""The flash's shading adds detail to a plain surface, and must not turn a print into relief."""

from dataclasses import replace

import numpy as np

from nelu3d.core.progress import Progress
from nelu3d.drivers.virtual import scenes
from nelu3d.reconstruction.light.interreflection import correct_interreflection
from nelu3d.reconstruction.light.shading import with_shading
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.stereo.fast_solve import fast_solve
from tests.reconstruction.bench import Bench


def errors_mm(name, calibration):
    """Before and after."""
    bench = Bench()
    scene, start = fast_solve(Scene.of(bench.scan(name), calibration), Progress())
    corrected, truth = correct_interreflection(scene, start, Progress()), bench.rig.truth()
    window = corrected.view.window
    return [
        np.nanmedian(np.abs(surface.depth_mm() - truth.depth_mm[window])[truth.measurable[window]])
        for surface in (corrected, with_shading(scene, corrected))
    ]


def test_shading_brings_a_plain_lumpy_surface_nearer_to_the_truth(virtual_calibration, monkeypatch):
    monkeypatch.setitem(scenes.STILL, "figure", replace(scenes.STILL["figure"], finish=scenes.Finish()))
    before, after = errors_mm("figure", virtual_calibration)
    assert after < 0.92 * before


def test_a_faint_print_does_not_become_relief(virtual_calibration, monkeypatch):
    mottled = scenes.Finish(lambda points: 0.7 + 0.04 * np.sin(0.5 * points[0]) * np.sin(0.4 * points[1]))
    monkeypatch.setitem(scenes.STILL, "sphere", replace(scenes.STILL["sphere"], finish=mottled))
    before, after = errors_mm("sphere", virtual_calibration)
    assert after < 1.05 * before
