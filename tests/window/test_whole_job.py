from pathlib import Path

import numpy as np
import open3d as o3d
import pytest
from nelu3d.drivers.virtual.scenes import SPHERE_RADIUS_MM
from nelu3d.scanner.inspection.fits import fit_sphere
from nelu3d.scanner.workspace.workspace import Workspace

from tests.window import walks
from tests.window.desk import window


def test_from_an_empty_workspace_to_an_exported_mesh_of_the_right_size(display, tmp_path):
    home = walks.small_rig(tmp_path / "home", scene="sphere")
    with window(display, home) as desk:

        def look(name):
            assert desk.clipped() == [], name

        walks.prepare(desk, look)
        desk.click("Start the sweep")
        assert walks.finish(desk, look) < 0.2

        desk.fill("note", "a space in a field takes no scan")
        desk.ask("setattr(window, 'hold', window.rig.computing.start('Busy', lambda progress: progress.sleep(3600)))")
        walks.scan(desk, "dropped")
        desk.see("Waiting its turn")
        walks.scan(desk, "ball 1/2 100%")
        desk.until(lambda: desk.ask("window.viewer.shown.name") == "ball 1/2 100%")
        desk.see("Preview: not yet refined")
        look("preview")
        desk.click_first("Cancel")
        desk.ask("window.hold.cancel()")
        walks.finished_mesh(desk, "ball 1/2 100%")
        exported = Path(walks.export(desk, tmp_path / "my meshes"))
        look("export")

        desk.click("History")
        desk.see("2 scans")
        desk.fill("search", "DROP")
        desk.see("1 scan")
        desk.click("dropped", "Text")
        desk.see("it has no mesh to show")
        desk.click("Reconstruct")
        walks.finished_mesh(desk, "dropped")
        look("history")

    assert exported == tmp_path / "my meshes" / "ball 1-2 100%.stl"
    ball = fit_sphere(np.asarray(o3d.io.read_triangle_mesh(str(exported)).vertices))
    assert ball.diameter_mm == pytest.approx(2 * SPHERE_RADIUS_MM, abs=0.3)
    scans = Workspace(home).scans()
    assert [(scan.record.part, scan.has_result) for scan in scans] == [("ball 1/2 100%", True), ("dropped", True)]

    Workspace(home).edit_rig("virtual-dlp", {"virtual.projector_width": 800})
    with window(display, home) as desk:
        desk.see("It is stale")
        desk.click("Scan")
        desk.see("This rig needs a calibration")
