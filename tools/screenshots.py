"""Retake the guide's pictures by working the real window on the virtual rig, under Xvfb.

python -m tools.screenshots                          the guide's pictures, into docs/images
python -m tools.screenshots --size 1920x1080 --all FOLDER     every screen, to look through
python -m tools.screenshots --only analog            just the Verify and Motion pages, and extrapolation
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from nelu3d.scanner.workspace.workspace import Workspace
from PIL import Image
from scipy.spatial.transform import Rotation

from tests.inspection import parts
from tests.window import walks
from tests.window.desk import display, window

IN_THE_GUIDE = "welcome new-rig connect board aim lens ends sweep verdict empty rig live scan sphere cad export history"
IN_THE_GUIDE += " verify recalibrate extrapolated motion"


def calibrate_and_scan(desk, look, home):
    desk.click("New rig")
    desk.fill("Name", "bench-2")
    desk.click(Workspace(home).template("dlp")["description"], "Text")
    desk.see("Which is the camera?")
    look("new-rig")
    desk.click("Cancel")
    walks.prepare(desk, look)
    desk.ask("before_stage_move(7, lambda progress: progress.sleep(3600))")
    desk.click("Start the sweep")
    desk.see("5 of 15")
    look("sweep")
    desk.key("Escape")
    desk.ask("before_stage_move(2, lambda _: window.rig.scanner.bench.unplug('camera'))")
    desk.click("Resume the sweep")
    desk.see("Dismiss", expect_error=True)
    look("fault")
    desk.ask("window.rig.scanner.bench.plug('camera')")
    desk.click("Resume the sweep", expect_error=True)
    walks.finish(desk, look)
    desk.fill("operator", "QA")
    desk.until(lambda: desk.ask("window.rig.look is not None"))
    look("live")
    for scene, note in [("figure", "first article"), ("sphere", "reference ball"), ("pawn", "batch 12")]:
        desk.ask(f"window.rig.scanner.bench.place({scene!r})")
        desk.fill("note", note)
        walks.scan(desk, scene)
        walks.finished_mesh(desk, scene)
    desk.drag((640, 400), (680, 410))
    look("scan")
    desk.click("Depth")
    desk.click("Export")
    desk.fill("export folder", "~/meshes")
    look("export")
    desk.click("History")
    desk.click("figure", "Text")
    desk.click("About this scan")
    walks.finished_mesh(desk, "figure")
    desk.click("Confidence")
    look("history")
    desk.click("sphere", "Text")
    walks.finished_mesh(desk, "sphere")
    desk.click("Sphere")
    front_mm = desk.ask("min(window.viewer.shown.inspection.mesh.vertices_mm[::9].tolist(), key=lambda p: p[2])")
    desk.click_point(front_mm)
    desk.click_point([front_mm[0] + 32, front_mm[1], front_mm[2] + 16])
    desk.see("Diameter")
    look("sphere")
    desk.click("Crop")
    desk.xdotool("mousemove", 500, 200, "mousedown", 1)
    desk.settle()
    desk.xdotool("mousemove", 800, 500)
    look("crop")
    desk.xdotool("mouseup", 1)
    desk.click("Rig")
    look("rig")
    desk.click("Test the rig")
    desk.see("Linearity")
    look("test")


def verify_and_move(desk, look):
    desk.click("Verify")
    look("unverified")
    for artefact in ("Flat", "Board", "Sphere"):
        walks.verify(desk, artefact)
    look("verify")
    desk.ask("window.rig.scanner.bench.adjust(projector_shift_mm=1.0)")
    desk.click("Check now")
    desk.see("The reference check failed")
    look("failed-check")
    desk.click_first("Scan")
    desk.until(lambda: desk.ask("window.rig.look is not None"))
    look("recalibrate")
    desk.ask("window.rig.scanner.bench.adjust(projector_shift_mm=0.0)")
    desk.click("Check now")
    desk.see("The calibration holds")
    desk.ask("place_nearer('shiny-sphere', 22)")
    desk.click("Extrapolate")
    walks.scan(desk, "glossy ball")
    walks.finished_mesh(desk, "glossy ball")
    look("extrapolated")
    desk.ask("window.rig.scanner.bench.adjust(scene='beam')")
    desk.click("Motion")
    desk.until(lambda: desk.ask("window.rig.look is not None"))
    look("record")
    walks.record(desk, "beam", 6)
    desk.see("6 of 6 frames")
    desk.see("beam 00000")
    desk.slide("frames", 0, 0.6)
    desk.see("beam 00003")
    look("motion")


def compare(desk, look, folder):
    desk.click("CAD")
    parts.write(folder / "bracket.stl", parts.bracket())
    desk.fill("cad", "~/bracket.stl")
    desk.click("Compare")
    desk.see("RMS deviation")
    look("cad")
    desk.click("Browse…")
    look("browse")


def warped_bracket(folder):
    vertices, triangles = parts.bracket()
    vertices[[4, 10], 0] += 0.5
    turned = Rotation.from_euler("xyz", [150, 40, 10], degrees=True)
    return parts.scan((vertices, triangles), turned, noise_mm=0.01, pixels=600).save(folder / "bracket")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", default="1366x768")
    parser.add_argument("--all", type=Path, metavar="FOLDER")
    parser.add_argument("--only", choices=["dlp", "analog"])
    arguments = parser.parse_args()
    size, out = [int(side) for side in arguments.size.split("x")], arguments.all or Path("docs/images")
    out.mkdir(parents=True, exist_ok=True)

    def look(name):
        if arguments.all or name in IN_THE_GUIDE.split():
            desk.idle()
            time.sleep(2)  # nothing tells when a frame has reached the screen
            Image.fromarray(desk.screen()).save(out / f"{name}.webp", quality=88, method=6)
            print(name, "clipped:", desk.clipped() or "nothing", flush=True)

    with tempfile.TemporaryDirectory(prefix="nelu3d-") as scratch, display(*size) as screen:
        folder = Path(scratch)
        if arguments.only != "dlp":
            with window(screen, walks.calibrated_analog_rig(folder / "analog")) as desk:
                desk.resize(*size)
                desk.see("or press the space bar")
                verify_and_move(desk, look)
        if arguments.only == "analog":
            return
        with window(screen, folder) as desk:
            desk.resize(*size)
            calibrate_and_scan(desk, look, folder)
        os.environ["HOME"] = scratch
        with window(screen, folder, warped_bracket(folder)) as desk:
            desk.resize(*size)
            compare(desk, look, folder)


if __name__ == "__main__":
    main()
