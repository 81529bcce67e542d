"""Good parts pass, bad parts fail, and what was not seen or is too uncertain does neither."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import Delaunay

from nelu3d import Inspection, Plan
from nelu3d.core.whole import Whole
from nelu3d.metrology.inspection.cad import CadModel
from nelu3d.metrology.inspection.measured import Measured
from nelu3d.metrology.inspection.readings import PointReadings
from nelu3d.metrology.inspection.sources import bare_mesh
from nelu3d.metrology.inspection.verdicts import Check
from tests.inspection import parts
from tests.inspection.specimens import View, all_round, block, bump, checks, housing, plan, shifted

TOP = '[features.top]\nkind = "plane"\nat_mm = [5, 5, 25]\nform_mm = 0.3\n'
DATUMS = """
datums = ["top", "end", "side"]
features.top = {kind = "plane", at_mm = [5, 5, 26]}
features.end = {kind = "plane", at_mm = [0, 30, 8]}
features.side = {kind = "plane", at_mm = [30, 0, 8]}
features.bore = {kind = "hole", at_mm = [25, 30, 26], diameter_tolerance_mm = 0.2, position_mm = 0.8}
"""


def judged(inspection, cad, tolerance_mm=0.4):
    return inspection.compared(cad).judge(Plan(tolerance_mm=tolerance_mm))


def with_bridges(mesh):
    """As a scanner leaves it: each pixel on a step lies somewhere between the two faces, and is joined to both."""
    pixels = np.rint((mesh.vertices_mm[:, :2] / mesh.vertices_mm[:, 2:] + 0.14) / 0.28 * 219).astype(int)
    index, points = np.full((220, 220), -1), mesh.vertices_mm.astype(float)
    index[pixels[:, 1], pixels[:, 0]] = np.arange(len(pixels))
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[:-1, 1:], index[1:, 1:]
    triangles = np.concatenate([np.stack(corners, axis=-1).reshape(-1, 3) for corners in [(a, b, c), (d, c, b)]])
    triangles = triangles[triangles.min(axis=1) >= 0]
    depths = points[triangles, 2]
    steps = np.ptp(depths, axis=1) > 3
    points[triangles[steps, 0]] = points[triangles[steps, 0]] * (depths[steps].mean(axis=1) / depths[steps, 0])[:, None]
    return Inspection(None, bare_mesh(points, triangles))


def test_a_perfect_stepped_block_passes_despite_its_edges_and_bridges():
    report = judged(with_bridges(View(housing(), (-0.5, 0.5, 1)).inspection.mesh), housing(), 0.3)
    assert np.abs(report.inspection.deviation.deviation_mm).max() > 2
    assert (report.verdict, report.inspection.deviation.misfit) == ("pass", "")


@pytest.mark.parametrize("by_mm", [0.8, 2, -6])
def test_a_moved_face_gets_its_map_and_does_not_pull_the_fit(by_mm):
    view = View(housing(), vertices=shifted(housing(), lambda x, y, z: np.isclose(z, 16), [0, 0, by_mm]))
    report = judged(view.inspection, housing())
    assert report.verdict == "fail"
    assert report.inspection.deviation_at(view.at([66, 30, 16 + by_mm])) == pytest.approx(by_mm, abs=0.05)
    assert report.inspection.deviation_at(view.at([5, 5, 26])) == pytest.approx(0, abs=0.05)


def test_a_pimple_is_judged_although_its_shadow_leaves_a_hole_beside_it():
    view = View(housing(), warp=bump([66, 30, 16], 1, 3.5))
    mesh = view.inspection.mesh
    shaded = view.inspection.cropped(np.linalg.norm(mesh.vertices_mm - view.at([65, 30, 16.8]), axis=1) > 0.8)
    assert len(shaded.mesh.vertices_mm) < len(mesh.vertices_mm)
    assert judged(shaded, housing()).verdict == "fail"


def test_a_thin_wall_that_moved_by_its_own_thickness_does_not_pass_for_its_far_side():
    def ribbed(x):
        outline = [(0, 0), (80, 0), (80, 20), (x + 2, 20), (x + 2, 32), (x, 32), (x, 20), (0, 20)]
        return parts.prism(outline, [(0, 1, 6), (1, 3, 6), (1, 2, 3), (3, 4, 5), (3, 5, 6), (0, 6, 7)], 50)

    cad = CadModel("rib", *ribbed(20))
    view = View(CadModel("rib", *ribbed(18)), (1, 0.8, 0.6))
    assert judged(view.inspection, cad).inspection.deviation_at(view.at([-20, 10, 0])) == pytest.approx(-2, abs=0.1)


@pytest.mark.parametrize(("longer_mm", "verdict"), [(0, "pass"), (-4, "not measured"), (5, "fail")])
def test_one_corner_of_a_block_of_another_length_does_not_pass(longer_mm, verdict):
    view = View(block(), vertices=shifted(block(), lambda x, y, z: x > 0, [longer_mm, 0, 0]))
    assert judged(view.inspection, block()).verdict == verdict


@pytest.mark.parametrize(("sigma_mm", "verdict"), [(0.01, "pass"), (0.08, "not measured"), (1, "not measured")])
def test_the_verdict_allows_for_each_points_uncertainty(sigma_mm, verdict):
    mesh = View(housing(), warp=bump([5, 8, 26], 0.3)).inspection.mesh
    depths, result = mesh.vertices_mm[None, :, 2], parts.scan(parts.pebble(), pixels=20)
    result = replace(result, mesh=mesh, points=mesh, depth_mm=depths, sigma_mm=np.full_like(depths, sigma_mm))
    assert judged(Inspection.of(result), housing()).verdict == verdict


@pytest.mark.parametrize(
    ("x", "radius", "off_mm", "uncertainty_mm", "verdict"),
    [
        (50, 2, 0.9, 1.2, "not measured"),  # a pimple, whose own slopes make it uncertain
        (50, 2, -0.2, 1, "not measured"),  # a pit, too narrow to see into
        (50, 2, 0.1, 0.25, "pass"),
        (50, 2, 0.7, 0.2, "not measured"),  # a few points, three sigmas out
        (50, 40, -0.7, 0.2, "fail"),  # and many
        (50, 2, 1, 0.2, "fail"),
        (0, 9, 0.3, 1, "pass"),  # along the rim, where every scan is uncertain
        (0, 3, 0.5, 1, "pass"),
        (0, 9, 0.5, 1, "pass"),  # as a perfect part might read
        (0, 9, 0.5, 0.3, "not measured"),
        (0, 6, 9, 0.1, "fail"),
    ],
)
def test_a_spot_is_judged_by_its_reading_its_uncertainty_and_its_place(x, radius, off_mm, uncertainty_mm, verdict):
    points = np.indices((100, 100, 1)).reshape(3, -1).T
    measured = Measured(bare_mesh(points, Delaunay(points[:, :2]).simplices))
    spot = np.linalg.norm(points - [x, 50, 0], axis=1) < radius
    values = off_mm * spot, np.where(spot, uncertainty_mm, 0.02), measured.rim_slack_mm
    found = PointReadings(measured, np.arange(len(points)), *values).extremes(-0.4, 0.4)
    assert Check("", "", -0.4, 0.4, found.least, greatest=found.greatest).verdict == verdict


def test_an_uncertain_pimple_keeps_the_surface_and_its_face_from_passing_and_is_pointed_out():
    text = 'tolerance_mm = 0.4\nfeatures.top = {kind = "plane", at_mm = [5, 5, 26], form_mm = 0.4, tolerance_mm = 0.4}'
    view = View(housing(), warp=bump([40, 9, 26], 0.2, 3))
    mesh = view.inspection.mesh
    near = np.linalg.norm(mesh.vertices_mm - view.at([40, 9, 26]), axis=1) < 2
    for sigma_mm, verdict in ((0.01, "pass"), (0.3, "not measured")):
        scan = Inspection.of(Whole(mesh, mesh, None, {}, np.where(near, sigma_mm, 0.01)))
        report = scan.compared(housing()).judge(plan(text))
        assert [check.verdict for check in report.checks] == [verdict] * 3
    place = re.search(r"whole surface: deviation at \((\S+), (\S+), (\S+) mm\)", report.summary).groups()
    assert np.array(place, float) == pytest.approx([40, 9, 26], abs=1.5)


def test_a_feature_that_was_not_seen_never_passes_but_a_glimpse_can_fail_it():
    text = """
    features.base = {kind = "plane", at_mm = [5, 5, 0], form_mm = 5, position_mm = 5, tolerance_mm = 5}
    features.bore = {kind = "hole", at_mm = [25, 30, 0], form_mm = 5}
    features.top = {kind = "plane", at_mm = [5, 5, 26], form_mm = 0.3}
    distances = [{between = ["top", "base"], tolerance_mm = 5}]
    """
    view = View(housing(), warp=bump([5, 8, 26], 1))
    half = view.inspection.cropped(
        np.linalg.norm(view.inspection.mesh.vertices_mm - view.at([45, 55, 26]), axis=1) > 25
    )
    found = checks(half.compared(housing()).judge(plan(text)))
    assert found["top: flatness"].seen < 0.8
    assert found.pop("top: flatness").verdict == "fail"
    assert {check.verdict for check in found.values()} == {"not measured"}


def test_a_defect_cannot_hide_on_the_twin_of_a_symmetric_parts_face():
    for z in (0, 25):
        assert all_round(block(), warp=bump([30, 20, z], 1, 8)).compared(block()).judge(plan(TOP)).verdict == "fail"
    assert View(block(), (0.6, 0.45, -1)).inspection.compared(block()).judge(plan(TOP)).verdict == "pass"


def test_datums_set_the_frame_and_not_the_best_fit():
    """With the end 1 mm short, the best fit finds the bore in its place, and the datums do not."""
    inspection = all_round(housing(), shifted(housing(), lambda x, y, z: x < 1, [1, 0, 0])).compared(housing())
    datums = plan(DATUMS)
    assert inspection.judge(datums.with_datums()).verdict == "pass"
    found = checks(inspection.judge(datums))
    assert (found["bore: diameter"].verdict, found["bore: position"].verdict) == ("pass", "fail")
    assert found["bore: position"].reading.value == pytest.approx(2, abs=0.05)


def test_a_datum_that_was_not_seen_leaves_positions_unmeasured():
    found = checks(View(housing()).inspection.compared(housing()).judge(plan(f"tolerance_mm = 1\n{DATUMS}")))
    assert "datum end" in found["bore: position"].reason
    assert found["whole surface: deviation"].verdict == "not measured"


def test_a_plan_cannot_pass_a_part_that_is_mostly_another():
    vertices = shifted(housing(), lambda x, y, z: np.isclose(z, 16), [0, 0, -8])
    report = View(housing(), vertices=vertices).inspection.compared(housing()).judge(plan(TOP.replace("25", "26")))
    assert [check.verdict for check in report.checks] == ["pass", "not measured"]
