"""White corners, metal and plastic, lit by the virtual rig's random rays and walks."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from nelu3d import Scanner
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.drivers.virtual import scenes
from nelu3d.drivers.virtual.shapes import box, sphere
from nelu3d.reconstruction.image_formation.ambient import Ambient
from nelu3d.reconstruction.image_formation.estimate import measure_noise_scale
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.pipeline import reconstruct
from nelu3d.reconstruction.stereo.screening import violates_uniqueness
from tests.reconstruction.bench import Bench
from tests.scanner.benches import RIG, small_workspace

PATCH = slice(110, 190), slice(170, 230)


def test_a_white_tray_keeps_its_floor_and_its_shadows_stay_empty(virtual_calibration):
    bench = Bench()
    result = reconstruct(bench.scan("tray"), virtual_calibration)
    coverage, error_mm, astray = bench.score(result)
    assert coverage > 0.88
    assert error_mm < 0.1
    assert astray < 0.03
    assert bench.within_two_sigmas(result) > 0.93
    assert result.report["light"]["indirect_share"] > 0.15
    assert result.report["light"]["metal_roughness"] is result.report["light"]["scattering_length_mm"] is None


def test_metal_is_recognised_and_what_its_mirrored_stripes_swamp_is_left_out(virtual_calibration):
    bench = Bench()
    result = reconstruct(bench.scan("metal-corner"), virtual_calibration)
    coverage, error_mm, astray = bench.score(result)
    assert result.report["light"]["metal_roughness"]
    assert (0.65 < coverage < 0.9, error_mm < 0.1, astray < 0.01) == (True, True, True)
    assert bench.within_two_sigmas(result) > 0.93
    assert any("mirror each other" in warning for warning in result.report["warnings"])


def test_metal_is_recognised_through_the_noise_of_a_single_pattern(tmp_path, monkeypatch):
    with Scanner.open(RIG, small_workspace(tmp_path, "analog")) as scanner:
        scanner.calibrate()

        def scan_corner(name, finish):
            monkeypatch.setitem(scenes.STILL, name, replace(scenes.STILL["metal-corner"], finish=finish))
            scanner.bench.place(name)
            result, truth = scanner.capture().reconstruct(), scanner.bench.truth()
            scored = truth.measurable & np.isfinite(result.depth_mm)
            assert (np.abs(result.depth_mm - truth.depth_mm) < 2 * result.sigma_mm)[scored].mean() > 0.9
            return result.report["light"]["metal_roughness"], scored.sum() / truth.measurable.sum()

        assert scan_corner("metal", scenes.MATERIALS["aluminium"])[0]
        assert scan_corner("glazed", scenes.STILL["pawn"].finish)[0] is None
        # So broad a gloss may pass for the roughest metal, which must cost it no surface.
        assert scan_corner("satin-paint", scenes.Finish(0.4, 0.5, 15))[1] > 0.97


@pytest.mark.parametrize(("scene", "free_path_mm"), [("plastic-sphere", 0.5), ("powder", 0.7), ("sphere", 0)])
def test_the_depth_to_which_light_sinks_is_corrected_and_reported(
    virtual_calibration, monkeypatch, scene, free_path_mm
):
    powder = scenes.Finish(gloss=0, free_path_mm=0.7, refractive_index=1)
    monkeypatch.setitem(scenes.STILL, "powder", replace(scenes.STILL["sphere"], finish=powder))
    bench = Bench()
    result = reconstruct(bench.scan(scene), virtual_calibration, "preview")
    light, left_mm = result.report["light"], np.nanmedian(result.depth_mm - bench.rig.truth().depth_mm)
    assert (light["scattering_length_mm"] or 0) == pytest.approx(free_path_mm, rel=0.25)
    assert abs(left_mm) < 0.02 + 0.3 * (light["subsurface_bias_mm"] or 0)
    assert any("translucent" in warning for warning in result.report["warnings"]) == bool(free_path_mm)


def test_a_pimple_and_a_pit_five_pixels_wide_are_kept(virtual_calibration, monkeypatch):
    def slab(points):
        return box(points, (0, 5, 5), (35, 30, 5))

    def marked(points):
        pimple, pit = (sphere(points, (x, 5, z), 2) for x, z in ((-15, 1), (15, -1)))
        return np.maximum(np.minimum(slab(points), pimple), -pit)

    bench, truths = Bench(), []
    for name, shape in (("slab", slab), ("marked", marked)):
        monkeypatch.setitem(scenes.STILL, name, scenes.Body(shape, (-36, -26, -3), (36, 36, 11)))
        bench.rig.place(name)
        truths.append(bench.rig.truth().depth_mm)
    result, relief_mm = reconstruct(bench.scan("marked"), virtual_calibration), truths[1] - truths[0]
    for feature in (relief_mm < -0.5, relief_mm > 0.5):
        assert (result.depth_mm - truths[0])[feature].mean() == pytest.approx(relief_mm[feature].mean(), rel=0.4)
        assert (np.abs(result.depth_mm - truths[1]) < 2 * result.sigma_mm)[feature].mean() > 0.9


def plane(calibration, speed, correlation_px=0):
    """A capture of a patch across which the pattern runs at this speed against a facing surface's, and its w."""
    lines = calibration.light_rays.lines(calibration.camera.rays)
    w = (speed - 1) * (lines[..., 0] - lines[150, 200, 0]) / lines[..., 2]
    colour = calibration.table.sample(lines.reshape(-1, 4), w.ravel())[0].reshape(*w.shape, -1)
    white = np.zeros(w.shape)
    white[PATCH] = 20_000
    noise = np.random.default_rng(0).normal(0, 150, (*w.shape, 5))
    noise = cv2.GaussianBlur(3 * noise, (0, 0), correlation_px) if correlation_px else noise
    light = np.dstack([white, 0 * white, white[..., None] * colour]) + 2000 + noise
    white, black, *patterns = np.moveaxis(light.astype(np.uint16), -1, 0).copy()
    return Capture(white, tuple(patterns), black), w


def test_a_pattern_that_runs_backwards_is_no_surface(virtual_calibration):
    assert (
        np.isfinite(reconstruct(plane(virtual_calibration, 0.6)[0], virtual_calibration, "preview").depth_mm).sum()
        > 4000
    )
    with pytest.raises(Refusal):
        reconstruct(plane(virtual_calibration, -0.4)[0], virtual_calibration, "preview")


def test_noise_that_neighbours_share_is_noticed(virtual_calibration):
    correlations = []
    for correlation_px in (0, 0.8):
        capture, w = plane(virtual_calibration, 1, correlation_px)
        view = View.of(capture, Scene.of(capture, virtual_calibration).noise, virtual_calibration, PATCH, 1)
        correlations.append(measure_noise_scale(view, w[PATCH].copy(), Ambient.none(view), 0.003).correlation)
    assert correlations[0] < 1.4
    assert correlations[1] > 3


def test_of_two_surfaces_in_the_same_light_the_poorer_match_loses(virtual_calibration):
    view = Scene.of(plane(virtual_calibration, 1)[0], virtual_calibration).view(PATCH, 1)
    w, cost = np.zeros((2, 80, 60), np.float32)
    cost[:, 30:] = 2
    assert not violates_uniqueness(view, w, cost, 1).any()
    w[:, 30:] = (view.lines[:, :30, 0] - view.lines[:, 30:, 0]) / view.lines[:, 30:, 2]
    lost = violates_uniqueness(view, w, cost, 1)
    assert lost[:, 32:].mean() > 0.9
    assert not lost[:, :30].any()


def test_a_scan_loads_no_torch(virtual_calibration, tmp_path):
    replace(Bench().scan("sphere"), empty=None).write(tmp_path / "scan")
    program = "import sys, nelu3d; nelu3d.reconstruct(*sys.argv[1:]); sys.exit('torch' in sys.modules)"
    arguments = tmp_path / "scan", virtual_calibration.save(tmp_path / "rig.nelu")
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
