"""A verdict is only as good as its scan: the rig's state, the file's units, and what an export keeps."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import open3d as o3d
import pytest

from nelu3d import Inspection, Plan, Refusal, Workspace, inspect
from nelu3d.core import mesh_reading
from nelu3d.core.json_files import write_json
from nelu3d.core.origin import ANOTHER_CAMERA, FAILED_VERIFICATION, SCALE_UNVERIFIED, Origin
from nelu3d.core.whole import MADE_UP_RGB, Whole
from nelu3d.metrology.artefacts.verification import RECORD, Figure, VerificationRecord
from nelu3d.metrology.inspection.provenance import Provenance
from nelu3d.scanner.workspace.calibrations import KeptCalibration
from nelu3d.ui import cli
from tests.inspection import parts
from tests.inspection.machined import Plate
from tests.inspection.specimens import EXAMPLES, block, housing

CAD, NOW = EXAMPLES / "housing.step", datetime.now(UTC)
UNCHECKED = {"drift": {"checked": False}}
FAILED = {"warnings": [f"The last verification with the sphere {FAILED_VERIFICATION}"]}


def scanned(view, sigma_mm=0.02, **report):
    mesh, result = view.inspection.mesh, parts.scan(parts.pebble(), pixels=20)
    depths = mesh.vertices_mm[None, :, 2]
    maps = {"depth_mm": depths, "sigma_mm": np.full_like(depths, sigma_mm), "report": result.report | report}
    return replace(result, mesh=mesh, points=mesh, **maps)


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        (UNCHECKED, "not checked for drift"),
        (FAILED, "failed its verif"),
        ({"warnings": [ANOTHER_CAMERA]}, "another rig"),
    ],
)
def test_a_doubtful_rig_passes_nothing_and_a_batch_says_so(view, report, cause):
    scanned(view).save("all/good")
    scanned(view, **report).save("all/doubtful")
    batch = inspect("all", CAD, plan=EXAMPLES / "housing.toml", tolerance_mm=0.4, out="report")
    doubtful, good = batch.parts
    assert (good.verdict, {check.outcome for check in doubtful.checks}) == ("pass", {"undecided"})
    assert cause in doubtful.summary
    assert any(note.startswith("doubtful: ") and cause.split()[-1] in note for note in batch.notes)
    written = json.loads(Path("report/inspection.json").read_bytes())
    assert (written["verdict"], written["outcome"]) == ("not measured", "undecided")


def test_the_calibrations_error_is_counted_once(view):
    with_it, without = (Inspection.of(scanned(view, calibration={"repeatability_mm": mm})) for mm in (0.015, 0))
    assert with_it.measured.sigma_mm == pytest.approx(without.measured.sigma_mm)


@pytest.mark.parametrize(
    ("history", "doubted", "scale_proven"),
    [
        ([(-1, "ball-bar", True)], False, True),
        ([(-1, "flat", True)], False, False),
        ([(-2, "ball-bar", False), (-1, "flat", True)], True, False),
        ([(-1, "ball-bar", True), (1, "ball-bar", False)], True, False),
        ([(-1, "ball-bar", False), (1, "ball-bar", True)], False, True),
    ],
)
def test_each_artefacts_latest_verification_counts(virtual_calibration, history, doubted, scale_proven):
    home = Workspace().home
    virtual_calibration.save(KeptCalibration.begin(home / "calibrations" / "bench" / "first", {}).file)
    common = {"rig": "bench", "rig_key": "bench", "calibration": "first", "method": "sdf"}
    for days, artefact, passed in history:
        figures, time = [Figure(name="size", value_mm=0 if passed else 1, limit_mm=0.1)], NOW + timedelta(days)
        record = VerificationRecord(
            **common, artefact=artefact, time=time, figures=figures, points=1, dropped=0, coverage=1
        )
        write_json(home / "verifications" / str(days) / RECORD, record.model_dump(mode="json"))
    report = {"calibration": {"id": virtual_calibration.summary.id}, "capture": {"time": NOW.isoformat()}}
    found = Provenance.of(Origin(report | {"warnings": [SCALE_UNVERIFIED]}), "", "", "")
    assert (bool(found.doubt), SCALE_UNVERIFIED not in found.cautions) == (doubted, scale_proven)


@pytest.mark.parametrize("kind", ["ply", "stl", "obj", "glb"])
def test_a_cropped_export_keeps_its_sigma_and_its_origin(view, kind):
    capture = {"part": "end_header\n轴承", "operator": "Ada"}
    report = {"simulated": True, "calibration": {"id": "0123456789ab"}, "capture": capture} | UNCHECKED | FAILED
    whole = Inspection.of(scanned(view, 0.3, **report))
    cropped = whole.cropped(whole.mesh.vertices_mm[:, 0] < 25)
    again = Inspection.open(cropped.export(f"part.{kind}"))
    assert len(o3d.io.read_triangle_mesh(f"part.{kind}").triangles) == len(cropped.mesh.triangles)
    assert (again.origin.simulated, again.origin.unchecked, again.origin.failed_verification) == (True,) * 3
    assert again.origin.calibration["id"] == "0123456789ab"
    assert again.report.get("capture") == (None if kind == "stl" else capture)
    assert np.quantile(again.measured.sigma_mm, 0.9) == pytest.approx(np.quantile(cropped.measured.sigma_mm, 0.9), 0.01)
    assert (np.ptp(again.measured.sigma_mm) > 0.05) == (kind == "ply")


def test_made_up_surface_is_never_judged_and_never_counts_as_seen():
    part = Plate(height=10)
    scan = part.scan().compared(part.model())
    base = scan.deviation.placed.points[:, 2] < 1
    solid = replace(scan.mesh, colours=np.where(base[:, None], np.uint8(MADE_UP_RGB), scan.mesh.colours))
    solid = replace(solid, vertices_mm=solid.vertices_mm - np.float32(0.8) * solid.normals * base[:, None])
    mesh = scan.cropped(~base).mesh
    whole = Whole(mesh, solid, np.zeros((2, 2, 3), np.uint8), {"table": None}, *np.full((2, len(mesh.normals)), 0.01))
    report = Inspection.open(Inspection.of(whole).export("closed.ply", closed=True)).compared(part.model())
    report = report.judge(Plan(tolerance_mm=0.3))
    assert report.passed
    assert [face.at_mm[2] for face in report.unjudged_faces] == [0]
    solid.write_ply(Path("copy.ply"))
    for unmarked in (Inspection.of(whole).export("closed.stl", closed=True), "copy.ply"):
        with pytest.raises(Refusal, match="made-up surface"):
            Inspection.open(unmarked).compared(part.model())


@pytest.mark.parametrize(("units", "mm"), [("m", 1000), ("in", 25.4), ("cm", 10)])
def test_two_files_in_other_units_are_a_question_and_not_a_pass(view, capsys, units, mm):
    mesh = view.inspection.mesh
    parts.write("part.stl", (mesh.vertices_mm.astype(float), mesh.triangles), 1.01 / mm)
    parts.write("model.stl", (housing().vertices, housing().triangles), 1 / mm)
    command = ["inspect", "part.stl", "--cad", "model.stl", "--tolerance-mm", "0.15", "--out", "report"]
    assert cli.run(command) == 1
    assert "does not say which units" in capsys.readouterr().err
    with pytest.raises(Refusal, match="which units"):
        inspect(Inspection.open("part.stl").export("cropped.ply"), "model.stl")
    assert cli.run([*command, "--units", units]) == 3
    assert json.loads(Path("report/inspection.json").read_bytes())["verdict"] != "pass"


def test_what_cannot_be_judged_is_named(view, monkeypatch):
    points = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(view.inspection.mesh.vertices_mm))
    for name in ("cloud.ply", "cloud.xyz"):
        o3d.io.write_point_cloud(name, points)
    parts.write("coarse.stl", (block().vertices, block().triangles))
    causes = {"cloud.ply": "point cloud", "cloud.xyz": "point cloud", "coarse.stl": "too coarse", CAD: "not a scan"}
    for name, cause in causes.items():
        with pytest.raises(Refusal, match=cause):
            inspect(name, CAD, tolerance_mm=0.3)

    def exhausted(*_arguments, **_options):
        raise MemoryError

    monkeypatch.setattr(mesh_reading.io, "BytesIO", exhausted)
    with pytest.raises(Refusal, match="memory ran out"):
        inspect("coarse.stl", CAD, tolerance_mm=0.3)
