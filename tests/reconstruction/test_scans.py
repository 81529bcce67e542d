"""Whole scans of the virtual rig, against its known shapes."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from nelu3d.calibration.fit import fit_sweep
from nelu3d.core.errors import Cancelled, Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.meshing.scan_result import mostly_unmatched
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.status import PixelStatus
from nelu3d.reconstruction.pipeline import reconstruct
from nelu3d.reconstruction.sequence.warm_start import Follower
from nelu3d.reconstruction.settings import Method
from tests.reconstruction.bench import Bench


@pytest.fixture(scope="module")
def pawn():
    bench = Bench()
    return bench, bench.scan("pawn")


@pytest.fixture(scope="module")
def results(pawn, virtual_calibration):
    previews = []
    return reconstruct(pawn[1], virtual_calibration, on_preview=previews.append), *previews


def test_the_pawn_is_measured_whole_and_improves_on_its_preview(pawn, results):
    (coverage, error_mm, astray), (_, preview_error_mm, _) = map(pawn[0].score, results)
    assert coverage > 0.97
    assert error_mm < min(0.11, 0.95 * preview_error_mm)
    assert astray < 0.03
    assert [result.report["method"] for result in results] == ["sdf", "preview"]


def test_the_sdf_brings_the_surface_closer(pawn, results, virtual_calibration):
    assert pawn[0].score(results[0])[1] < 0.97 * pawn[0].score(reconstruct(pawn[1], virtual_calibration, "refined"))[1]


@pytest.mark.parametrize("object_matches", [True, False])
def test_an_object_that_matches_little_is_warned_of_and_a_wall_is_not(pawn, virtual_calibration, object_matches):
    scene = Scene.of(replace(pawn[1], empty=None), virtual_calibration)
    status, on_pawn = scene.pixel_status(), np.isfinite(pawn[0].rig.truth().depth_mm)
    status[status == PixelStatus.measured] = PixelStatus.no_match  # the wall, the table and the pawn
    status[on_pawn] = PixelStatus.too_steep if object_matches else PixelStatus.no_match
    status[tuple(axis[:1500] for axis in np.nonzero(on_pawn))] = PixelStatus.measured
    assert np.count_nonzero(status == PixelStatus.no_match) > 2 * 1500
    assert mostly_unmatched(scene, status) != object_matches


def test_a_warm_frame_allows_for_the_light_that_the_pawn_bounces(pawn, results, virtual_calibration):
    warm = Follower(virtual_calibration, Method.sdf, "cpu", False).follow(pawn[1], results[0].depth_mm)
    assert pawn[0].score(warm)[1] < min(1.5 * pawn[0].score(results[0])[1], 0.95 * pawn[0].score(results[1])[1])


def test_normals_are_right_and_face_the_camera(pawn, results):
    truth, normals = pawn[0].rig.truth(), results[0].normals
    both = truth.measurable & np.isfinite(results[0].depth_mm)
    assert np.median(np.degrees(np.arccos((normals * truth.normals).sum(2)[both].clip(-1, 1)))) < 2.5
    assert np.nanmax(normals[..., 2]) < 0.1


def test_a_result_survives_its_folder_and_accounts_for_every_pixel(results, virtual_calibration, tmp_path):
    result = Result.load(results[0].save(tmp_path / "Prüfung 1"))
    measured = np.isfinite(result.depth_mm)
    np.testing.assert_array_equal(result.depth_mm, results[0].depth_mm)
    np.testing.assert_array_equal(result.mesh.triangles, results[0].mesh.triangles)
    np.testing.assert_array_equal(result.points.vertices_mm[:, 2], result.depth_mm[measured])
    np.testing.assert_array_equal(result.confidence > 0, measured)
    np.testing.assert_array_equal(np.isfinite(result.normals).all(2), measured)
    assert result.confidence.max() <= 1
    assert result.report["measured"]["pixels"] + sum(result.report["left_out"].values()) == measured.size
    assert result.report["calibration"]["id"] == virtual_calibration.summary.id


def test_force_never_replaces_a_folder_of_photographs(pawn, results, tmp_path):
    pawn[1].write(tmp_path / "scan")
    with pytest.raises(Refusal, match="not a result"):
        results[0].save(tmp_path / "scan", force=True)
    assert (tmp_path / "scan/white.png").exists()


def test_lookup_finds_the_pawn_pixel_by_pixel(pawn, virtual_calibration):
    result = reconstruct(pawn[1], virtual_calibration, "lookup")
    assert pawn[0].score(result)[0] > 0.7
    assert np.nanmedian(np.abs(result.depth_mm - pawn[0].rig.truth().depth_mm)) < 0.4


def test_a_lit_wall_behind_the_volume_leaves_no_ghost(pawn, virtual_calibration):
    bench, capture = pawn
    result = reconstruct(replace(capture, empty=None), virtual_calibration, "preview")
    assert bench.score(result)[0] > 0.95
    above_the_stand = slice(0, np.nonzero(bench.rig.truth().measurable)[0].max() - 25)
    error_mm = np.abs(result.depth_mm - bench.rig.truth().depth_mm)[above_the_stand]
    assert (error_mm < 3).sum() > 0.98 * np.isfinite(result.depth_mm[above_the_stand]).sum()


def test_a_mask_is_honoured_to_the_pixel(pawn, virtual_calibration):
    mask = np.zeros(pawn[1].white.shape, bool)
    mask[:151] = True
    measured = np.isfinite(reconstruct(replace(pawn[1], mask=mask), virtual_calibration, "preview").depth_mm)
    assert not measured[~mask].any()
    assert measured[pawn[0].rig.truth().measurable & mask].mean() > 0.93


@pytest.mark.parametrize("room_light", [0.02, 0.1])
def test_a_scan_without_black_gives_the_same_surface(virtual_calibration, room_light):
    bench = Bench(room_light=room_light)
    coverage, error_mm, _ = bench.score(reconstruct(replace(bench.scan("pawn"), black=None), virtual_calibration))
    assert coverage > 0.96
    assert error_mm < 0.13


def test_clipped_pixels_are_left_out_until_a_bracket_holds_them(virtual_calibration):
    bench = Bench()
    clipped = bench.scan("sphere", frames=3)
    blown = cv2.erode(np.uint8(clipped.white >= clipped.clip_level), None) > 0
    assert (blown & bench.rig.truth().measurable).sum() > 1000
    alone = reconstruct(clipped, virtual_calibration, "preview")
    assert bench.within_two_sigmas(alone) > 0.9
    assert alone.report["left_out"]["clipped"] > 0.02 * alone.report["measured"]["pixels"]
    assert "overexposed" in alone.report["warnings"][0]
    merged = reconstruct(replace(clipped, brackets=(bench.capture(1),)), virtual_calibration, "preview")
    coverage, error_mm, _ = bench.score(merged)
    assert coverage > 0.98
    assert error_mm < 0.05


@pytest.mark.parametrize("scene", ["pawn", "flat"])
@pytest.mark.parametrize("with_empty", [True, False])
def test_an_object_that_is_mostly_clipped_is_refused_as_overexposed(virtual_calibration, scene, with_empty):
    with pytest.raises(Refusal, match="overexposed"):
        reconstruct(Bench().scan(scene, 4, with_empty), virtual_calibration, "preview")


def test_a_stand_that_the_object_lights_is_still_background(virtual_calibration):
    bench = Bench()
    measured = np.isfinite(reconstruct(bench.scan("flat"), virtual_calibration, "preview").depth_mm)
    near_the_object = cv2.dilate(np.uint8(np.isfinite(bench.rig.truth().depth_mm)), None, iterations=2) > 0
    assert (measured & ~near_the_object).sum() < 0.003 * measured.sum()


def test_a_camera_with_almost_no_noise_is_not_overfitted(virtual_calibration):
    """Without noise to hide them, the faults of the ambient light's model must not be fitted."""
    usual, quiet = (
        bench.score(reconstruct(bench.scan("bowl"), virtual_calibration))[1] for bench in (Bench(), Bench(noise=0.1))
    )
    assert quiet < 1.5 * usual


def test_too_little_memory_is_refused_before_the_work(pawn, virtual_sweep, virtual_calibration, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=5e6))
    with pytest.raises(Refusal, match=r"This scan needs .* of memory.*Free .* more"):
        reconstruct(pawn[1], virtual_calibration)
    with pytest.raises(Refusal, match=r"Fitting this sweep needs .* of memory"):
        fit_sweep(virtual_sweep)


def test_surface_past_the_sweep_is_given_only_on_request_and_marked(virtual_calibration):
    bench = Bench()
    bench.rig.mount_board()
    bench.rig.stage_mm = bench.rig.settings.far_mm + 15
    capture = bench.capture()
    with pytest.raises(Refusal):
        reconstruct(capture, virtual_calibration, "preview")
    result = reconstruct(capture, virtual_calibration, "preview", extrapolate=True)
    np.testing.assert_array_equal(result.extrapolated, np.isfinite(result.depth_mm))
    assert result.extrapolated.sum() > 10_000
    assert np.nanmean(np.abs(result.depth_mm - bench.rig.truth().depth_mm)) < 0.08


def test_a_black_frame_that_clips_costs_only_its_own_pixels(pawn, virtual_calibration):
    black = pawn[1].black.copy()
    black[150:153, 195:205] = pawn[1].clip_level
    assert pawn[0].score(reconstruct(replace(pawn[1], black=black), virtual_calibration, "preview"))[0] > 0.95


def test_a_small_change_of_gamma_is_corrected_and_a_large_one_refused(virtual_calibration):
    bench = Bench(projector_gamma=2.1)
    assert bench.score(reconstruct(bench.scan("sphere"), virtual_calibration, "preview"))[1] < 0.06
    with pytest.raises(Refusal, match=r"brighter.*recalibrate"):
        reconstruct(Bench(projector_gamma=1.8).scan("sphere"), virtual_calibration, "preview")


def noise_like(image):
    return np.random.default_rng(0).integers(0, 48, image.shape, np.uint16)


def blended(image, other, share):
    return cv2.addWeighted(image, 1 - share, other, share, 0)


def late_pattern(capture, share):
    first, second, third = capture.patterns
    return replace(capture, patterns=(first, blended(second, first, share), third))


def as_srgb(capture):
    def coded(image):
        return (capture.clip_level * (image / capture.clip_level) ** (1 / 2.2)).astype(image.dtype)

    return replace(
        capture,
        white=coded(capture.white),
        black=coded(capture.black),
        patterns=tuple(map(coded, capture.patterns)),
        empty=None,
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda c: late_pattern(c, 0.3), "pattern_01 seems to blend.*pattern_00"),
        (lambda c: late_pattern(c, 0.06), "pattern_01 seems to blend.*pattern_00"),
        (lambda c: replace(c, white=blended(c.white, c.patterns[2], 0.2)), "white seems to blend"),
        (as_srgb, "sRGB"),
        (lambda c: replace(c, patterns=c.patterns[::-1], empty=None), "match no surface"),
        (lambda c: replace(c, patterns=c.patterns[:2]), "2 pattern images"),
        (lambda c: replace(c, white=c.white[::2, ::2]), "200 x 150"),
        (lambda c: replace(c, white=noise_like(c.white), black=noise_like(c.white)[::-1]), "too dark"),
        (lambda c: replace(c, white=np.full_like(c.white, c.clip_level)), "overexposed"),
        (lambda c: replace(c, mask=np.zeros(c.white.shape, bool)), "mask"),
        (lambda c: replace(c.empty, empty=c.empty), "only the empty scene"),
    ],
)
def test_a_scan_that_cannot_be_trusted_is_refused_with_its_cause(pawn, virtual_calibration, spoil, cause):
    with pytest.raises(Refusal, match=cause):
        reconstruct(spoil(pawn[1]), virtual_calibration, "preview")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_arithmetic_that_breaks_down_is_refused(pawn, virtual_calibration, monkeypatch):
    monkeypatch.setattr("nelu3d.reconstruction.stereo.ambient_fit._OVERALL_SIGMA", np.nan)
    with pytest.raises(Refusal, match="broke down"):
        reconstruct(pawn[1], virtual_calibration, "preview")


def test_a_run_can_be_cancelled_while_the_sdf_is_optimised(pawn, virtual_calibration):
    progress = Progress(lambda step: step.task == "Optimising the SDF" and progress.cancel())
    with pytest.raises(Cancelled):
        reconstruct(pawn[1], virtual_calibration, "sdf", progress)


def test_a_calibration_reads_back_exactly(virtual_calibration, tmp_path):
    loaded = Calibration.load(virtual_calibration.save(tmp_path / "rig.nelu"))
    assert loaded.summary == virtual_calibration.summary
    np.testing.assert_array_equal(loaded.table.values, virtual_calibration.table.values)
    np.testing.assert_array_equal(loaded.known, virtual_calibration.known)


def test_no_damage_to_a_calibration_goes_unnoticed(virtual_calibration, tmp_path):
    path = virtual_calibration.save(tmp_path / "rig.nelu")
    whole, random = path.read_bytes(), np.random.default_rng(0)
    header = 8 + int.from_bytes(whole[:8], "little")
    spoilt = [whole[:cut] for cut in (0, 5, header // 2, header, len(whole) - 1)]
    for place in [*random.integers(0, header, 300), *random.integers(header, len(whole), 20)]:
        spoilt.append(whole[:place] + bytes([whole[place] ^ 1 << random.integers(7)]) + whole[place + 1 :])
    for index, data in enumerate(spoilt):
        (tmp_path / f"{index}.nelu").write_bytes(data)
        with pytest.raises(Refusal, match=f"{index}.nelu"):
            Calibration.load(tmp_path / f"{index}.nelu")


def test_a_calibration_from_a_newer_version_is_refused_by_name(virtual_calibration, tmp_path):
    path = virtual_calibration.save(tmp_path / "rig.nelu")
    path.write_bytes(path.read_bytes().replace(b'"format_version":"2"', b'"format_version":"9"'))
    with pytest.raises(Refusal, match="newer nelu3d"):
        Calibration.load(path)
