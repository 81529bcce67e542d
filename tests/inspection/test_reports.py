"""The commands, and the files that they write."""

import csv
import json
import shutil
import subprocess
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from nelu3d import Inspection, Workspace
from nelu3d.core.json_files import write_json
from nelu3d.core.origin import Origin
from nelu3d.metrology.artefacts.verification import RECORD, VerificationRecord
from nelu3d.metrology.inspection.provenance import Provenance
from nelu3d.metrology.inspection.report_files import as_text
from nelu3d.metrology.pdf import Page, write_pdf
from nelu3d.scanner.workspace.calibrations import KeptCalibration
from nelu3d.ui import cli
from tests.inspection import parts
from tests.inspection.specimens import EXAMPLES, View, bump, housing

CAD, PLAN = str(EXAMPLES / "housing.step"), str(EXAMPLES / "housing.toml")


def text_of(pdf):
    return subprocess.run(["pdftotext", "-layout", pdf, "-"], capture_output=True, check=True).stdout.decode()


def rows_of(report):
    return list(csv.DictReader(Path(report, "features.csv").read_text("utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder, result = tmp_path_factory.mktemp("results"), parts.scan(parts.pebble(), pixels=20)
    for name, height in (("2", 0), ("10", 1)):
        mesh = View(housing(), warp=bump([5, 8, 26], height), pixels=300).inspection.mesh
        report = result.report | {"capture": {"part": "=Obudowa łożyska", "operator": "王伟"}}
        depths = mesh.vertices_mm[None, :, 2]
        maps = {"depth_mm": depths, "sigma_mm": np.full_like(depths, 0.02)}  # which is the scan's noise
        replace(result, mesh=mesh, points=replace(mesh, triangles=mesh.triangles[:0]), report=report, **maps).save(
            folder / name
        )
    return folder


def test_a_good_part_exits_with_0_and_its_report_names_it(results, capsys):
    assert cli.run(["inspect", str(results / "2"), "--cad", CAD, "--plan", PLAN, "--out", "report"]) == 0
    assert capsys.readouterr().out.splitlines()[-1].startswith("PASS.")
    assert {path.name for path in Path("report").iterdir()} == {"report.pdf", "inspection.json", "features.csv"}
    assert all(word in text_of("report/report.pdf") for word in ("PASS", "=Obudowa łożyska", "王伟", "bore"))
    assert Path("report/features.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    (bore,) = (row for row in rows_of("report") if row["quantity"] == "diameter")
    assert (bore["part"], float(bore["value"])) == ("'=Obudowa łożyska", pytest.approx(30, abs=0.03))
    assert json.loads(Path("report/inspection.json").read_bytes())["verdict"] == "pass"


def test_a_batch_goes_on_past_a_damaged_result_and_shows_trends(results):
    shutil.copytree(results, "all")
    Path("all/3").mkdir()
    Path("all/3/mesh.ply").write_text("ply")
    assert cli.run(["inspect", "all", "--cad", CAD, "--tolerance-mm", "0,4", "--out", "report"]) == 3
    found = [(row["source"], row["verdict"]) for row in rows_of("report")]
    assert found == [("'2", "pass"), ("'3", "not measured"), ("'10", "fail")]
    assert "whole surface: deviation, mm, by part number" in text_of("report/report.pdf")


def test_a_batch_takes_the_mesh_files_that_lie_beside_its_results(results):
    shutil.copytree(results / "2", "all/2")
    shutil.copy(results / "10" / "mesh.ply", "all/loose.ply")
    assert cli.run(["inspect", "all", "--cad", CAD, "--tolerance-mm", "0.4", "--out", "report"]) == 3
    assert [row["verdict"] for row in rows_of("report")] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--tolerance-mm", "0"], "0 is not a tolerance"),
        (["--plan", "none.toml"], "Cannot read none.toml"),
        (["--cad", "cut.step"], "no readable faces"),
        (["--out", "RESULT", "--force"], "is not an inspection report"),
    ],
)
def test_a_refusal_exits_with_1_and_leaves_nothing(results, capfd, more, cause):
    Path("cut.step").write_bytes(Path(CAD).read_bytes()[:5000])
    more = [str(results / "2") if word == "RESULT" else word for word in more]
    assert cli.run(["inspect", str(results / "2"), "--cad", CAD, "--out", "report", *more]) == 1
    assert cause in capfd.readouterr().err.splitlines()[-1]
    assert not Path("report").exists()


def test_the_report_names_the_rig_and_its_last_verification_before_the_scan(virtual_calibration):
    workspace, now = Workspace(), datetime.now(UTC)
    kept = KeptCalibration.begin(workspace.home / "calibrations" / "bench-2" / "first", {})
    virtual_calibration.save(kept.file)
    for days in (-2, -1, 1):
        record = VerificationRecord(
            rig="bench-2",
            rig_key="bench-2",
            calibration="first",
            artefact="ball-bar",
            method="sdf",
            time=now + timedelta(days),
            serial=f"BB{days}",
            figures=[],
            points=1,
            dropped=0,
            coverage=1,
        )
        write_json(workspace.home / "verifications" / str(days) / RECORD, record.model_dump(mode="json"))
    report = {"calibration": {"id": virtual_calibration.summary.id}, "capture": {"time": now.isoformat()}}
    rows = Provenance.of(Origin(report), "result", "", "").rows
    assert rows["Rig"] == "bench-2"
    assert rows["Last verification"].endswith("passed, ball-bar, serial number BB-1")


def test_export_crops_and_converts(results):
    whole = Inspection.open(results / "2")
    box = ["0", "-99", "0", "99", "99", "999"]
    assert cli.run(["export", str(results / "2"), "--out", "half.glb", "--remove", *box]) == 0
    x_mm = Inspection.open("half.glb").mesh.vertices_mm[:, 0]
    assert [x_mm.min(), x_mm.max()] == pytest.approx([whole.mesh.vertices_mm[:, 0].min(), 0], abs=0.5)
    assert Inspection.open("half.glb").mesh.colours == pytest.approx(200, abs=1)
    assert cli.run(["export", str(results / "2"), "--out", "half.glb"]) == 1
    assert cli.run(["export", str(results / "2"), "--out", "solid.stl", "--closed"]) == 0
    assert np.all(Inspection.open("solid.stl").measured.graph.links.data == 2)


@pytest.mark.parametrize("text", ["=1+1", "-5", "@x", " +1", "007", "3-4", "1E5", "Mar 2", "TRUE"])
def test_text_that_a_spreadsheet_would_change_is_guarded(text):
    assert as_text(text) == f"'{text}"


def test_other_text_is_left_alone():
    assert [as_text(text) for text in ("B-12", "王伟", "May", "", "a;=1")] == ["B-12", "王伟", "May", "", "a;'=1"]


def test_a_page_prints_any_script_and_loses_no_letter():
    page = Page()
    assert page.write(0.1, 0.9, "Zażółć $x$ 检验 검사 ไทย \U0010fffd " + "长" * 70) > 0.03
    write_pdf(Path("page.pdf"), [page])
    printed = text_of("page.pdf")
    assert all(word in printed for word in ("Zażółć", "$x$", "检验", "검사", "ไทย", "[U+10FFFD]"))
    assert printed.count("长") == 70
