"""Retake the guide's pictures by working the real window on virtual rigs, under Xvfb.

python -m tools.screenshots                                        the guide's pictures, into docs/images
python -m tools.screenshots --size 3840x2160 --scale 2 --all FOLDER     every screen, to look through
python -m tools.screenshots --only analog                          one of the tours
"""

import argparse
import os
import re
import tempfile
from pathlib import Path

from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest

from nelu3d.drivers.virtual.scenes import STILL
from nelu3d.scanner.workspace.workspace import Workspace
from tests.inspection import parts
from tests.window import walks
from tests.window.desk import Desk, lasting_display, wait

DOCS = Path(__file__).parents[1] / "docs"


def staged(home, look):
    desk = Desk.open(home)
    desk.click("Set up my own rig")
    desk.fill("Name", "bench-2")
    desk.click(Workspace(home).template("dlp")["description"])
    desk.see("Which is the camera?")
    look(desk, "new-rig")
    desk.click("Cancel")
    walks.prepare(desk, look)
    walks.before_stage_move(desk, 7, lambda progress: progress.sleep(3600))
    desk.click("Start the sweep")
    desk.see("5 of 15")
    look(desk, "sweep")
    desk.key("Escape")
    walks.before_stage_move(desk, 2, lambda _: desk.bench.unplug("camera"))
    desk.click("Resume the sweep")
    desk.see("Dismiss", expect_error=True)
    look(desk, "fault")
    desk.bench.plug("camera")
    desk.click("Resume the sweep")
    desk.see("Every stop is checked and saved")
    desk.click("Next")
    walks.finish(desk, look)
    desk.fill("Operator", "QA")
    desk.see("Neither too near")
    look(desk, "live")
    for scene, note in [("figure", "first article"), ("sphere", "próbka 样品 7"), ("pawn", "batch 12")]:
        desk.bench.place(scene)
        desk.fill("Note", note)
        walks.scan(desk, scene)
        walks.finished_mesh(desk, scene)
    desk.drag(QPoint(300, 300), QPoint(330, 308))
    look(desk, "scan")
    desk.click("Depth")
    desk.click("Export")
    look(desk, "export")
    desk.click("Save as…")
    look(desk, "browse")
    desk.answer_file(home / "pawn")
    desk.go("History")
    desk.click("figure")
    desk.click("About")
    walks.finished_mesh(desk, "figure")
    desk.click("Confidence")
    look(desk, "history")
    desk.menu("Correct its details")
    look(desk, "correct")
    desk.go("Rig")
    look(desk, "rig")
    desk.click("Settings")
    desk.until(lambda: desk.window.live.look)
    look(desk, "settings")
    desk.click("Virtual")
    look(desk, "settings-virtual")
    desk.click("Done")
    desk.click("Test the rig")
    desk.see("Linearity")
    look(desk, "test")
    desk.menu("Keys and mouse")
    look(desk, "help")
    desk.close()


def by_hand(home, look):
    desk = Desk.open(walks.small_rig(home, width=480, rig="virtual-webcam", webcam=False))
    walks.calibrate_by_hand(desk, lambda desk, name: look(desk, name if name == "poses" else f"{name}-by-hand"))
    desk.bench.adjust(scene="figure")
    desk.go("Whole object")
    desk.until(lambda: desk.window.live.look)
    look(desk, "whole-start")
    walks.turn_all_round(desk, "figure", 8)
    look(desk, "whole")
    desk.close()


def inspection(home, look):
    desk = Desk.open(home, walks.bracket_scan(home / "bracket", moved_mm=0.5))
    walks.compare(desk, parts.write(home / "bracket.stl", parts.bracket()))
    first, second = walks.on_faces(desk)
    QTest.mouseMove(desk.window.windowHandle(), desk.shown.scene.mapTo(desk.window, desk.pixel_of(second)))
    desk.until(lambda: desk.shown.scene.cursor_text)
    look(desk, "cad")
    walks.plan(desk, first, second)
    desk.click("Inspect")
    desk.see("Save the report…")
    look(desk, "plan")
    desk.click("Feature")
    desk.click_point(first)
    desk.click_point(second)
    look(desk, "feature")
    desk.click("Section")
    desk.click("z")
    desk.click_point(second)
    look(desk, "section")
    desk.close()


def analog(home, look):
    desk = Desk.open(walks.calibrated_analog_rig(home))
    desk.see("or press the space bar")
    desk.go("Verify")
    look(desk, "unverified")
    for artefact in ("Flat", "Board", "Sphere"):
        walks.verify(desk, artefact)
    look(desk, "verify")
    desk.bench.adjust(wall_shift_mm=8.0)
    desk.click("Check now")
    desk.until(lambda: desk.find("Restore with the board"))
    desk.go("Scan")
    desk.until(lambda: desk.window.live.look)
    look(desk, "recalibrate")
    desk.bench.adjust(wall_shift_mm=0.0)
    desk.click("Check now")
    desk.see("The calibration holds")
    STILL["shiny-sphere"] = walks.nearer("shiny-sphere", 22)
    desk.bench.place("shiny-sphere")
    desk.click("Extrapolate")
    walks.scan(desk, "glossy ball")
    walks.finished_mesh(desk, "glossy ball")
    look(desk, "extrapolated")
    desk.bench.adjust(scene="beam")
    desk.go("Motion")
    desk.until(lambda: desk.window.live.look)
    look(desk, "record")
    walks.record(desk, "beam", 6)
    desk.see("beam 00000")
    desk.click("+1")
    desk.see("beam 00001")
    look(desk, "motion")
    desk.close()


def main():
    tours = {tour.__name__: tour for tour in (staged, by_hand, inspection, analog)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", default="1366x768")
    parser.add_argument("--scale", default="1", help="as the desktop would set it")
    parser.add_argument("--all", type=Path, metavar="FOLDER")
    parser.add_argument("--only", choices=tours, nargs="+", default=list(tours))
    arguments = parser.parse_args()
    in_the_guide = re.findall(r"images/([\w-]+)\.webp", (DOCS / "guide.md").read_text("utf-8"))
    (out := arguments.all or DOCS / "images").mkdir(parents=True, exist_ok=True)

    def look(desk, name):
        if arguments.all or name in in_the_guide:
            desk.settle()
            wait(300)
            desk.screen().save(out / f"{name}.webp", quality=88)
            print(name, "clipped:", desk.clipped() or "nothing", flush=True)

    for name in [name for name in os.environ if name.startswith("GENICAM_GENTL")]:
        del os.environ[name]  # so that no search for cameras can reach the network
    os.environ["QT_SCALE_FACTOR"] = arguments.scale
    os.environ["DISPLAY"] = lasting_display(*map(int, arguments.size.split("x")))
    for name in arguments.only:
        with tempfile.TemporaryDirectory(prefix="nelu3d-") as home:
            tours[name](Path(home), look)


if __name__ == "__main__":
    main()
