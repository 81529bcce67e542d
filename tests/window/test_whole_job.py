from pathlib import Path

import numpy as np
import open3d as o3d
import pytest

from nelu3d.drivers.virtual.scenes import SPHERE_RADIUS_MM
from nelu3d.metrology.artefacts.fits import fit_sphere
from nelu3d.scanner.workspace.workspace import Workspace
from tests.window import walks


def test_from_an_empty_workspace_to_an_exported_mesh_of_the_right_size(open_window, tmp_path):
    home = walks.small_rig(tmp_path / "home", scene="sphere")
    desk = open_window(home)

    def look(desk, name):
        assert desk.clipped() == [], name

    walks.prepare(desk, look)
    desk.click("Start the sweep")
    desk.see("Every stop is checked and saved")
    desk.click("Next")
    assert walks.finish(desk, look) < 0.2

    desk.fill("Note", "a space in a field takes no scan")
    hold = desk.window.rig.computing.start("Busy", lambda progress: progress.sleep(3600))
    walks.scan(desk, "dropped")
    desk.see("Waiting its turn")
    walks.scan(desk, "ball 1/2 100%")
    desk.until(lambda: desk.shown.name == "ball 1/2 100%")
    desk.see("Preview: not yet finished")
    look(desk, "preview")
    desk.click("Cancel", which=0)
    hold.cancel()
    walks.finished_mesh(desk, "ball 1/2 100%")
    exported = Path(walks.export(desk, tmp_path / "piłka 1.5"))
    look(desk, "export")

    desk.click("History")
    desk.see("2 scans")
    desk.fill("Search", "DROP")
    desk.see("1 scan")
    desk.click("dropped")
    desk.see("it has no mesh to show")
    desk.click("Reconstruct")
    walks.finished_mesh(desk, "dropped")
    look(desk, "history")

    desk.close()
    assert exported == tmp_path / "piłka 1.5.stl"
    ball = fit_sphere(np.asarray(o3d.io.read_triangle_mesh(str(exported)).vertices))
    assert ball.diameter_mm == pytest.approx(2 * SPHERE_RADIUS_MM, abs=0.3)
    scans = Workspace(home).scans()
    assert [(scan.record.part, scan.has_result) for scan in scans] == [("ball 1/2 100%", True), ("dropped", True)]

    Workspace(home).edit_rig("virtual-dlp", {"virtual.projector_width": 800})
    desk = open_window(home)
    desk.see("It is stale")
    desk.go("Scan")
    desk.see("This rig needs a calibration")
