"""Stretches of a technician's work. `look(desk, name)` is called on each screen that is worth a look."""

import itertools
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from nelu3d.core.sweep import write_camera
from nelu3d.drivers.virtual.scenes import STILL
from nelu3d.scanner.scanner import Scanner
from nelu3d.scanner.workspace.workspace import Workspace
from tests.inspection import parts


def small_rig(home, width=400, stops=7, rig="virtual-dlp", **virtual):
    """A workspace whose only rig of its own takes the place of a bundled one."""
    settings = {"width": width, "height": width * 3 // 4, "projector_width": 640, "projector_height": 400} | virtual
    changes = {f"virtual.{key}": value for key, value in settings.items()}
    Workspace(home).edit_rig(rig, changes | {"sweep.stops": stops})
    return home


def calibrated_analog_rig(home, **sizes):
    """A workspace in which the window opens on the Scan page."""
    with Scanner.open("virtual-analog", small_rig(home, rig="virtual-analog", **sizes)) as scanner:
        write_camera(scanner.begin_calibration().kept.sweep_folder, scanner.bench.camera_model)
        scanner.calibrate(resume=True)
    (home / "last-rig.txt").write_text("virtual-analog")
    return home


def prepare(desk, look):
    """From the welcome to the start of the sweep."""
    desk.see("Welcome to nelu3d")
    look(desk, "welcome")
    desk.click("Try the virtual rig")
    for name, heading, sign in [
        ("connect", "Connect the rig", "mm of travel"),
        ("board", "Print and measure the board", "Printed at 100.0%"),
        ("aim", "Aim, focus and expose", "In focus: edges"),
    ]:
        desk.see(heading)
        desk.see(sign)
        look(desk, name)
        desk.click("Next")
    desk.see("Start taking views")
    desk.key("Space")
    desk.see("1 of at least")
    look(desk, "lens")
    desk.click("Start taking views")
    desk.click("Next")
    desk.click("Its path is clear: let the stage move")
    desk.fill("Position", "25,0 mm")
    desk.click("Go there")
    desk.see("Stage: 25.0 mm")
    desk.click("+1")
    desk.see("Stage: 26.0 mm")
    desk.click("Set near")
    desk.see("Near end: 26.0 mm")
    look(desk, "ends")
    desk.click("Next")
    desk.see("Start the sweep")


def finish(desk, look):
    """From the training to the Scan page."""
    desk.see("nelu3d now learns")
    look(desk, "train")
    desk.click("Next")
    repeatability_mm = float(desk.read("Validation error").split()[0])
    look(desk, "verdict")
    desk.click("Next")
    if desk.window.rig.scanner.profile.has_stage:
        desk.click("Park the stage")
    desk.click("Capture the empty scene")
    desk.see("The empty scene is captured")
    look(desk, "empty")
    desk.click("Finish")
    desk.see("The calibration is finished")
    desk.until(lambda: desk.window.rig.idle() and not desk.window.rig.restoring)
    look(desk, "offer")
    desk.click("Skip, and start scanning")
    desk.see("or press the space bar")
    return repeatability_mm


def scan(desk, part):
    desk.fill("Part", part)
    desk.until(lambda: desk.window.rig.ready())
    desk.key("Space")


def finished_mesh(desk, part):
    desk.until(lambda: desk.shown.name == part and not desk.shown.preview)
    desk.idle()


def export(desk, path):
    desk.click("Export")
    desk.click("Save as…")
    desk.answer_file(path)
    return desk.read("Saved")


def verify(desk, artefact):
    """Returns the verdict."""
    desk.click(artefact)
    desk.click(f"Verify the {artefact.lower()}")
    desk.until(lambda: desk.window.rig.idle())
    return desk.until(lambda: {"Pass", "Fail"} & set(desk.texts())).pop()


def record(desk, scene, frames):
    desk.go("Motion")
    desk.fill("Scene", scene)
    desk.fill("Frames", str(frames))
    desk.click("Record")


def before_stage_move(desk, count, action):
    """Call `action(progress)` as the virtual stage begins its n-th move from now."""
    stage, moves = desk.bench.stage, itertools.count(1)

    def move_to(position_mm, progress):
        if next(moves) == count:
            action(progress)
        return type(stage).move_to(stage, position_mm, progress)

    stage.move_to = move_to


def nearer(scene, mm):
    """A virtual scene's body, moved towards the camera."""
    body = STILL[scene]
    low, high = ((x, y, z - mm) for x, y, z in (body.low, body.high))
    return replace(body, distance=lambda at: body.distance(np.stack([at[0], at[1], at[2] + mm])), low=low, high=high)


def bracket_scan(folder, moved_mm=0.0):
    vertices, triangles = parts.bracket()
    vertices[[4, 10], 0] += moved_mm
    turned = Rotation.from_euler("xyz", [150, 40, 10], degrees=True)
    return parts.scan((vertices, triangles), turned, noise_mm=0.01, pixels=300).save(folder)


def compare(desk, cad_file):
    desk.click("CAD")
    desk.click("Compare with CAD…")
    desk.answer_file(cad_file)
    desk.idle()


def on_faces(desk):
    """The middles of the two most regular faces of the bracket in view."""
    mesh = desk.shown.surface.mesh
    _, face, counts = np.unique(mesh.normals.round(0), axis=0, return_inverse=True, return_counts=True)
    for largest in np.argsort(-counts)[:2]:
        points = mesh.vertices_mm[face == largest]
        inner = KDTree(points).query(points, 150)[0][:, -1]
        yield points[np.argmin(inner)]


def plan(desk, first, second):
    desk.click("Feature")
    for point_mm in (first, second):
        desk.click_point(point_mm)
        desk.fill("Flatness, mm", "0,3")
        if point_mm is second:
            desk.fill("Angle, ± degrees", "0.5")
        desk.click("Add to the plan")
        desk.see("It is in the plan")
    desk.click("Plan")
    desk.fill("Whole surface, ± mm", "0.3")


def calibrate_by_hand(desk, look):
    """From the welcome to the Scan page, on a rig with no stage."""
    desk.click("virtual-webcam")
    desk.click("Calibrate this rig")
    for heading in ("Connect the rig", "Print and measure the board", "Aim, focus and expose"):
        desk.see(heading)
        desk.click("Next")
    desk.see("0 poses")
    for poses in ("1 pose", "2 poses"):
        desk.until(lambda: desk.window.rig.idle())
        desk.key("Space")
        desk.see(poses)
    desk.until(lambda: desk.window.rig.idle() and desk.window.live.look)
    look(desk, "poses")
    desk.click("Start taking poses")
    desk.see("which is enough")
    desk.click("Next")
    return finish(desk, look)


def turn_all_round(desk, part, views):
    desk.go("Whole object")
    desk.fill("Part", part)
    desk.fill("Views in one turn", str(views))
    desk.click("Scan all round")
    grown(desk, views)


def grown(desk, views):
    """Until the model holds that many views."""
    desk.until(lambda: desk.window.rig.idle() and desk.says("Views") and desk.read("Views") == str(views))
