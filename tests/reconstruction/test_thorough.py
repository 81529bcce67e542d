"""Scans under phase-stepped waves: small defects at their true depth, and a sigma that is neither small nor large."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest

from benchmarks.plain_parts import ON_ITS_SIDE, Presentation, tray
from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.drivers.virtual import scenes
from nelu3d.drivers.virtual.coupon import DEFECTS, coupon
from nelu3d.drivers.virtual.shapes import box, sphere, union
from nelu3d.reconstruction.image_formation.model_errors import FACTORS
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.pipeline import reconstruct
from nelu3d.reconstruction.sdf.single_view import optimise_view
from nelu3d.reconstruction.stereo.fast_solve import fast_solve
from tests.reconstruction.bench import Bench, stand_in_for_a_gpu, thorough

# The coupon's own defects are finer than the small camera's pixels, which are 0.7 mm wide.
COARSER = {
    "pit": DEFECTS["Pit"]._replace(sigmas_mm=(1.4, 1.4)),
    "scratch": DEFECTS["Scratch"]._replace(sigmas_mm=(1.0, 4.0), depth_mm=0.15),
    "marks": DEFECTS["Tool marks"]._replace(period_mm=5, depth_mm=0.08),
    "dent": DEFECTS["Dent in the groove"],
}


class Flawed:
    def __init__(self, scene):
        with pytest.MonkeyPatch.context() as patch:

            def place(defects):
                patch.setattr("nelu3d.drivers.virtual.coupon.DEFECTS", defects)
                patch.setitem(scenes.STILL, "flawed", replace(scenes.STILL[scene], distance=partial(coupon)))
                self.bench = Bench(thorough)
                self.bench.rig.place("flawed")
                return self.bench.rig.truth()

            self.drawing_mm = place({}).depth_mm
            self.reliefs_mm = {name: place({name: one}).depth_mm - self.drawing_mm for name, one in COARSER.items()}
            self.truth, self.capture = place(COARSER), self.bench.scan("flawed")

    def kept(self, result):
        shares = {}
        for name, relief_mm in self.reliefs_mm.items():
            at = np.abs(relief_mm) > 0.2 * COARSER[name].depth_mm
            near = (cv2.dilate(at.view(np.uint8), None, iterations=4) > 0) & np.isfinite(result.depth_mm + relief_mm)
            shares[name] = np.polyfit(relief_mm[near], (result.depth_mm - self.drawing_mm)[near], 1)[0]
        return shares

    def sigmas(self, result):
        return np.where(self.truth.measurable, np.abs(result.depth_mm - self.truth.depth_mm) / result.sigma_mm, np.nan)


@pytest.fixture(scope="module")
def plaster():
    return Flawed("coupon")


@pytest.fixture(scope="module")
def sphere_scan():
    bench = Bench(thorough)
    return bench, bench.scan("sphere")


def test_defects_keep_their_depth_and_the_optimisation_earns_it(plaster, thorough_calibration):
    optimised, start = (plaster.kept(reconstruct(plaster.capture, thorough_calibration, m)) for m in ("sdf", "refined"))
    assert max(start["marks"] + 0.1, 0.8) < optimised.pop("marks") < 1.05  # they are only seven pixels apart
    assert optimised == pytest.approx(dict.fromkeys(optimised, 1), abs=0.06)


def test_defects_in_metal_keep_their_depth_too(thorough_calibration):
    metal = Flawed("metal-coupon")
    result = reconstruct(metal.capture, thorough_calibration)
    assert metal.kept(result) == pytest.approx(dict.fromkeys(COARSER, 1), abs=0.2)
    assert np.isfinite(metal.sigmas(result))[metal.truth.measurable].mean() > 0.8


@pytest.mark.parametrize("quick", [False, True])
def test_sigma_is_neither_too_small_nor_too_large_and_covers_each_defect(plaster, thorough_calibration, quick):
    capture = plaster.capture.with_usual_patterns(3).without_finer() if quick else plaster.capture
    sigmas = plaster.sigmas(reconstruct(capture, thorough_calibration))
    assert np.mean(sigmas[np.isfinite(sigmas)] > 2) < 0.07
    assert np.nanmedian(sigmas) > 0.6745 / 3
    for name, relief_mm in plaster.reliefs_mm.items():
        assert np.nanmedian(sigmas[np.abs(relief_mm) > 0.6 * COARSER[name].depth_mm]) < 2.5, name


def test_the_sdf_follows_the_photographs_and_not_its_start(sphere_scan, thorough_calibration):
    scene, start = fast_solve(Scene.of(sphere_scan[1], thorough_calibration), Progress())
    y, x = np.indices(start.w.shape) - np.array(start.w.shape)[:, None, None] // 2
    dented = replace(start, w=start.w + np.float32(0.5) * np.exp(-(x**2 + y**2) / 18, dtype=np.float32))
    honest, mended = (
        optimise_view(each, scene.solved[1], scene.settings.sdf, "cpu", Progress()) for each in (start, dented)
    )
    assert np.abs(mended.w - honest.w)[np.hypot(x, y) < 8].max() < 0.04


def test_a_camera_that_has_lost_focus_is_noticed_and_its_sigma_grows(thorough_calibration):
    bench = Bench(thorough)
    capture = replace(bench.scan("figure"), empty=None, mask=np.isfinite(bench.rig.truth().depth_mm))

    def soft(frame):
        return cv2.GaussianBlur(frame, (0, 0), 1.1)

    noise = np.random.default_rng(0).normal(0, 0.002 * capture.clip_level, (25, *capture.white.shape))
    frames = np.array([*map(soft, (capture.white, capture.black, *capture.patterns))]) + noise
    white, black, *patterns = frames.clip(0).astype(capture.white.dtype)
    sharp = reconstruct(capture, thorough_calibration)
    blurred = reconstruct(replace(capture, white=white, black=black, patterns=tuple(patterns)), thorough_calibration)
    assert sharp.report["light"]["defocus_px"] is None
    assert blurred.report["light"]["defocus_px"] == pytest.approx(1.1, rel=0.25)
    assert any("Focus the camera" in warning for warning in blurred.report["warnings"])
    assert np.nanmedian(blurred.sigma_mm) > 1.5 * np.nanmedian(sharp.sigma_mm)
    assert bench.within_two_sigmas(blurred) > 0.9


def test_a_fixture_does_not_get_the_correction_of_a_translucent_part(thorough_calibration, monkeypatch):
    def both(points):
        return union(sphere(points, (-22, 18, 0), 32), box(points, (30, 20, 0), (22, 30, 12)))

    plastic = scenes.STILL["plastic-sphere"].finish
    captures, bench = [], Bench(thorough)
    for finish in (plastic, replace(plastic, free_path_mm=0)):
        monkeypatch.setitem(scenes.STILL, "clamped", scenes.Body(both, (-55, -15, -33), (53, 51, 33), finish))
        captures.append(bench.scan("clamped"))
    part = np.arange(400) < 212  # one scene has one finish, so the fixture comes from the opaque scan

    def joined(translucent, opaque):
        return np.where(part, translucent, opaque)

    patterns = tuple(map(joined, *(capture.patterns for capture in captures)))
    result = reconstruct(
        replace(captures[0], white=joined(*(c.white for c in captures)), patterns=patterns), thorough_calibration
    )
    off_mm, bias_mm = result.depth_mm - bench.rig.truth().depth_mm, result.report["light"]["subsurface_bias_mm"]
    assert bias_mm > 0.15
    assert abs(np.nanmedian(off_mm[:, :205])) < 0.45 * bias_mm
    assert np.nanmedian(np.abs(off_mm[:, 220:])) < 0.015


def test_a_late_fine_wave_is_refused_by_its_own_name(sphere_scan, thorough_calibration):
    patterns = list(sphere_scan[1].patterns)
    patterns[9] = cv2.addWeighted(patterns[9], 0.6, patterns[8], 0.4, 0)
    with pytest.raises(Refusal, match=r"pattern_09 seems to blend.*pattern_08"):
        reconstruct(replace(sphere_scan[1], patterns=tuple(patterns)), thorough_calibration, "preview")


def test_nothing_is_made_up_past_a_silhouette_or_left_of_the_empty_scene(sphere_scan, thorough_calibration):
    bench, capture = sphere_scan
    result = reconstruct(capture, thorough_calibration)
    coverage, _, astray = bench.score(result)
    assert coverage > 0.99
    assert astray < 0.001


def test_a_blurred_wall_behind_an_opaque_part_is_not_taken_for_translucency(thorough_calibration):
    bench = Bench(thorough, projector_aperture_mm=30)
    light = reconstruct(bench.scan("housing", with_empty=False), thorough_calibration, "preview").report["light"]
    assert light["scattering_length_mm"] is light["defocus_px"] is None


def test_sigma_allows_for_the_stripes_that_a_bright_floor_throws_on_a_grazed_wall(thorough_calibration, monkeypatch):
    bench, shown = Bench(thorough), Presentation.of(tray()[0], (ON_ITS_SIDE,), views=4)
    for _ in replace(shown, poses=dict([shown.poses.popitem()])).staged(bench.rig):
        capture, truth = bench.capture(), bench.rig.truth()

    def far_off():
        result = reconstruct(capture, thorough_calibration)
        errors_mm = np.abs(result.depth_mm - truth.depth_mm)
        return np.count_nonzero((errors_mm > 0.2) & (errors_mm > 3 * result.sigma_mm))

    allowed_for = far_off()
    monkeypatch.setitem(FACTORS, "corner", 0)
    assert allowed_for < 0.6 * far_off()


def test_the_optimisation_in_torch_keeps_the_same_defects(plaster, thorough_calibration, monkeypatch):
    stand_in_for_a_gpu(monkeypatch)
    ours, theirs = (reconstruct(plaster.capture, thorough_calibration, device=name) for name in ("cpu", "cuda"))
    assert 0 < np.nanmax(np.abs(theirs.depth_mm - ours.depth_mm)) < 0.005
    assert plaster.kept(theirs) == pytest.approx(plaster.kept(ours), abs=0.002)
