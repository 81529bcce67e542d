"""Local sizes, minimum zones and tolerances to datums, on parts whose faults are known."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from nelu3d import Inspection, Plan, Refusal, inspect
from nelu3d.metrology.inspection.faces import face_named, find_face
from tests.inspection import parts
from tests.inspection.machined import Channel, Faults, Plate, Shaft
from tests.inspection.specimens import View, checks, housing
from tests.inspection.test_reports import text_of


def judged(part, fault, limit=0.2, **scan):
    return part.scan(**scan).compared(part.model()).judge(part.plan(fault, limit))


def planned(part, **tables):
    return Plan.model_validate({"features": part.features()} | tables)


@pytest.mark.parametrize(("fault", "height", "nominal"), [("wedge", 8, 8), ("oval", 8, 12), ("oval", 2.5, 12)])
def test_a_size_is_local_and_the_fitted_size_stands_beside_it(fault, height, nominal):
    (check,) = judged(Plate(Faults({fault: 0.5}), height=height), fault).checks
    assert (check.verdict, check.reading.value) == ("fail", pytest.approx(nominal, abs=0.06))
    assert (check.least.value, check.greatest.value) == pytest.approx((nominal - 0.5, nominal + 0.5), abs=0.08)


def test_a_bowed_plate_keeps_its_thickness_and_lobes_keep_a_diameter():
    assert judged(Plate(Faults(bow=0.3)), "wedge").passed
    assert judged(Shaft(Faults(lobes=0.3)), "taper").passed


@pytest.mark.parametrize("height", [1.2, 3])
def test_a_thin_plates_hole_is_judged(height):
    scan = {"spacing": 0.4, "blur": 0.3}
    assert judged(Plate(height=height), "bore's wall", 0.5, **scan).passed
    report = judged(Plate(Faults({"bore's wall": 1.5}), height=height), "bore's wall", 0.7, **scan)
    assert (report.verdict, report.checks[0].least.value) == ("fail", pytest.approx(-1.5, abs=0.15))


def test_a_slot_a_cone_and_a_free_surface_are_found_and_measured():
    shaft = Shaft()
    cone = face_named(shaft.model(), "cone", np.array([0, 0, 31.0]))
    assert find_face(cone.cad, np.flatnonzero(cone.triangles)[0]).shape.taper == pytest.approx(np.arctan(0.2))
    features = shaft.features()
    features["cone"] |= {"angle_deg": 19, "angle_tolerance_deg": 1, "form_mm": 0.3}
    features["end"] = {"kind": "surface", "at_mm": (1, 1, 0)}
    tolerances = [{"feature": "end", "kind": "profile", "zone_mm": 0.3}]
    found = checks(shaft.scan().compared(cone.cad).judge(planned(shaft, features=features, tolerances=tolerances)))
    assert found["cone: cone angle"].reading.value == pytest.approx(np.degrees(2 * np.arctan(0.2)), abs=0.2)
    assert [check.verdict for check in found.values()] == ["fail", "pass", "pass"]
    (width,) = judged(Channel(Faults(slot=0.05)), "slot").checks
    assert (width.title, width.verdict, width.reading.value) == ("slot: width", "pass", pytest.approx(9.05, abs=0.01))


def test_a_taper_has_total_runout_and_no_circular_runout():
    shaft = Shaft(Faults(taper=0.8))
    zones = [
        {"feature": "near", "kind": kind, "zone_mm": 0.4, "datums": ["far"]} for kind in ("runout", "total runout")
    ]
    circular, total = shaft.scan().compared(shaft.model()).judge(planned(shaft, tolerances=zones)).checks
    assert circular.reading.value < 0.12
    assert (total.verdict, total.reading.value) == ("fail", pytest.approx(0.75, abs=0.08))


@pytest.mark.parametrize(
    ("feature", "kind", "datums", "cause"),
    [
        ("ledge", "perpendicularity", ["top"], "meet at 0.00 degrees"),
        ("bore", "parallelism", ["top"], "meet at 90.00 degrees"),
        ("ledge", "runout", ["top"], "no datum has an axis"),
        ("end", "runout", ["bore"], "neither round"),
        ("ledge", "position", [], "needs a datum"),
        ("ledge", "position", ["base"], "no feature named base"),
    ],
)
def test_a_tolerance_that_the_model_cannot_have_is_refused(aligned, feature, kind, datums, cause):
    plan = Plan.read(Path(__file__).parents[2] / "examples/housing.toml")
    with pytest.raises(Refusal, match=cause):
        aligned.judge(plan.with_zone(feature, kind, 0.2, *datums))


@pytest.mark.parametrize("typed", ["[-0.05, 0.1]", "+0.1/-0.05", "-0,05; 0,1", "-0.05,0.1", "\N{MINUS SIGN}0,05 +0,1"])
def test_a_tolerance_is_typed_with_two_signs(aligned, view, typed):
    plan = Plan().with_feature("bore", aligned.select(view.at([13, 21, 20])), diameter_tolerance_mm=typed)
    assert plan.features["bore"].diameter_tolerance_mm == (-0.05, 0.1)


def test_a_pass_lists_the_faces_that_it_did_not_judge_and_shows_nothing_out_of_tolerance():
    def flying(points):
        return points + [0, 0, 2] * ((points[:, :1] < 0.9) & (points[:, 2:] > 25.9))

    report = View(housing(), warp=flying).inspection.compared(housing()).judge(Plan(tolerance_mm=0.3))
    assert report.passed
    assert report.inspection.deviation.deviation_mm.max() > 1
    assert abs(float(report.facts["Highest"].split()[0])) < 0.3
    assert report.unjudged_faces[0].at_mm[2] == pytest.approx(0, abs=1e-3)  # the base
    assert f"{len(report.unjudged_faces)} of its faces could not be judged" in report.summary
    assert "1" in [label[0] for picture in report.pictures for label in picture.labels]


def test_a_scan_does_not_hang_over_the_end_of_an_extrusion():
    part = Channel()
    scan = part.scan().compared(part.model())
    middle = scan.cropped(np.abs(scan.deviation.placed.points[:, 2] - 12) < 10.5)
    along_mm = middle.compared(part.model()).deviation.placed.points[middle.measured.reliable, 2]
    assert (along_mm.min() > -0.1, along_mm.max() < 24.1) == (True, True)


def test_a_folder_of_mesh_files_is_a_batch_with_its_capability():
    Path("parts").mkdir()
    larger, model = [-0.04, 0.02, 0.05, 0.09], Plate(height=8).model()
    for index, mm in enumerate(larger):
        Plate(Faults(bore=mm), height=8).scan(seed=index).export(f"parts/{index}.stl")
    parts.write("parts/model.stl", (model.vertices, model.triangles))
    plan = Plate(height=8).plan("bore", 0.3)
    batch = inspect("parts", "parts/model.stl", plan=plan, drawing="007", revision="B", out="report")
    sigma = np.std(larger, ddof=1)
    wanted = {"Cp": 0.6 / 6 / sigma, "Cpk": (0.3 - np.mean(larger)) / 3 / sigma}
    assert (len(batch.parts), batch.passed) == (4, True)
    assert batch.capability["bore: diameter"] == pytest.approx(wanted, rel=0.08)
    assert json.loads(Path("report/inspection.json").read_bytes())["capability"][0]["parts"] == 4
    assert all(words in text_of("report/report.pdf") for words in ("007, revision B", "Cpk", "Nominal", "Deviation"))


class Chamfered(Channel):
    def distance(self, x, y, z):
        wedge = np.maximum.reduce([(x - self.wall + y - 6 - 1) / np.sqrt(2), 1 - x, 4 - y, -z, z - 24])
        return np.minimum(super().distance(x, y, z), wedge)


class Rounded(Channel):
    def distance(self, x, y, z):
        return np.maximum(super().distance(x, y, z), np.hypot(np.maximum(x - 29, 0), np.maximum(1 - y, 0)) - 1)


@pytest.mark.parametrize("part", [Channel(), Chamfered(), Rounded()], ids=lambda part: type(part).__name__)
def test_a_millimetre_of_round_or_chamfer_does_not_pass_for_a_sharp_edge(part):
    assert judged(part, "floor", 0.25, spacing=0.3).passed == (type(part) is Channel)


def test_a_few_points_that_face_the_wrong_way_are_not_a_wall_that_has_moved():
    part = Plate(height=2)
    scan = part.scan(spacing=0.4).compared(part.model())
    stray = np.linalg.norm(scan.deviation.placed.points - [28, 20, 2], axis=1) < 0.9
    mesh = replace(scan.mesh, normals=np.where(stray[:, None], -scan.mesh.normals, scan.mesh.normals))
    assert stray.sum() > 8
    assert np.abs(Inspection(None, mesh).compared(part.model()).deviation.deviation_mm[stray]).max() < 0.05
