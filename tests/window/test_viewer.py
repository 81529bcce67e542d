import multiprocessing

import numpy as np
import open3d as o3d
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QSlider, QTableWidget
from scipy.spatial.transform import Rotation
from shiboken6 import isValid

from nelu3d import Plan, inspect
from nelu3d.geometry.mesh import is_closed
from nelu3d.geometry.rigid import transform_points
from tests.inspection import parts
from tests.inspection.specimens import EXAMPLES, View, housing, shifted
from tests.window import walks


def mm(text):
    return float(text.split()[0])


def test_a_tilted_part_is_stood_square_and_exported_small_in_inches(open_window, tmp_path):
    tilted = parts.scan(parts.bracket(), Rotation.from_euler("xy", [25, -30], degrees=True), noise_mm=0.01, pixels=240)
    desk = open_window(tmp_path, tilted.save(tmp_path / "bracket"))
    desk.click("Stand it square")
    desk.idle()
    assert np.abs(desk.shown.scene.frame @ Rotation.from_euler("xy", [25, -30], degrees=True).as_matrix()).max(
        1
    ) == pytest.approx(1, abs=1e-5)
    desk.menu("Lengths in inches")
    desk.until(lambda: desk.read("Size").endswith(" in"))
    assert mm(desk.read("Size")) == pytest.approx(80 / 25.4, abs=0.04)
    desk.click("Export")
    desk.fill("Simplify to within, mm", "0.004 in")
    desk.click("OBJ")
    vertices, triangles = parts.arrays(o3d.io.read_triangle_mesh(walks.export(desk, tmp_path / "part")))
    assert np.ptp(vertices, axis=0) * 25.4 == pytest.approx([80, 30, 50], abs=1)
    assert len(triangles) < len(tilted.mesh.triangles) / 10
    assert 0.003 < mm(desk.read("Largest error")) <= 0.004
    assert (tmp_path / "part_texture.jpg").is_file()
    assert desk.clipped() == []


def test_clicks_on_the_mesh_give_its_true_measures(open_window, tmp_path):
    desk = open_window(tmp_path, parts.scan(parts.ball_on_plate()).save(tmp_path / "plate"))
    desk.click("Distance")
    desk.idle()
    assert min(desk.colour_at([-35, -10, 466])) > 40 + min(desk.colour_at([-15, 10, 466])) > 60  # it is lit
    desk.click_point([10, -20, 500])
    desk.click_point([40, 20, 500])
    assert mm(desk.read("Between the points")) == pytest.approx(50, abs=0.5)

    pixel_mm, scene = desk.shown.scene.viewpoint.pixel_mm, desk.shown.scene
    QTest.wheelEvent(desk.window.windowHandle(), scene.mapTo(desk.window, scene.rect().center()), QPoint(0, 120))
    assert scene.viewpoint.pixel_mm < pixel_mm / 1.1
    desk.drag(QPoint(500, 300), QPoint(540, 320))

    desk.click("Feature")
    desk.click_point([-25, 0, 460])
    assert mm(desk.read("Diameter")) == pytest.approx(40, abs=0.1)
    desk.click_point([30, 0, 500])
    assert mm(desk.read("Flatness")) < 0.3
    assert mm(desk.read("Distance")) == pytest.approx(20, abs=0.1)
    assert desk.clipped() == []
    desk.menu("Plane")
    desk.click_point([-25, 0, 460])
    desk.until(lambda: desk.window.error, expect_error=True)
    assert not desk.says("Flatness")

    desk.click("Section")
    desk.click("y")
    desk.click_point([30, 0, 500])
    assert mm(desk.read("Extent along z")) == pytest.approx(40, abs=0.3)

    desk.menu("Front")
    desk.click("Normals")
    desk.until(lambda: np.allclose(desk.colour_at([30, 20, 500]), [127, 127, 255], atol=3))
    for view, legend in [("Photo", "white light"), ("Depth", "Depth from"), ("Confidence", "1 is sure")]:
        desk.click(view)
        desk.see(legend)

    desk.click("Crop")
    desk.drag(desk.pixel_of([10, -30, 500]), desk.pixel_of([50, 30, 500]))
    whole, cropped = desk.shown.past[-1], desk.shown.inspection
    for key, wanted in [("Undo", whole), ("Redo", cropped)]:
        desk.menu(key)
        desk.idle()
        assert desk.shown.inspection is wanted
    desk.click("Export")
    desk.click("PLY")
    vertices, _ = parts.arrays(o3d.io.read_triangle_mesh(walks.export(desk, tmp_path / "part")))
    assert np.ptp(vertices, axis=0)[:2] == pytest.approx([40, 60], abs=2)

    desk.click("Closed")
    closed = walks.export(desk, tmp_path / "closed")
    assert is_closed(parts.arrays(o3d.io.read_triangle_mesh(closed))[1])
    desk.click("Save as…")
    desk.answer_file(tmp_path / "part")
    desk.see("part.ply already exists", expect_error=True)
    assert desk.clipped() == []


def test_a_plan_made_by_clicks_passes_a_good_part_and_fails_a_bad_one(open_window, tmp_path):
    good = walks.bracket_scan(tmp_path / "good")
    desk = open_window(viewing=good)
    desk.window.open_file = (opened := []).append
    walks.compare(desk, parts.write(tmp_path / "my bracket.stl", parts.bracket(), 1 / 25.4))
    assert desk.read("Units") == "inches"
    assert mm(desk.read("RMS deviation")) < 0.03
    desk.fill("Range of the colours, ± mm", "0,7")
    desk.click("Set")
    desk.see("+0.7")
    first, second = walks.on_faces(desk)
    QTest.mouseMove(desk.window.windowHandle(), desk.shown.scene.mapTo(desk.window, desk.pixel_of(first)))
    assert abs(mm(desk.until(lambda: desk.shown.scene.cursor_text))) < 0.1

    walks.plan(desk, first, second)
    assert desk.clipped() == []
    desk.click("Inspect")
    desk.see("Every check is within its limits")
    assert desk.widgets(QTableWidget)[0].rowCount() == 4
    desk.click("Save the report…")
    desk.answer_file(tmp_path / "report")
    assert desk.until(lambda: opened)[0].read_bytes()[:4] == b"%PDF"
    desk.click("Save…")
    desk.answer_file(tmp_path / "plan")
    bad = walks.bracket_scan(tmp_path / "bad", moved_mm=0.8)
    assert inspect(bad, tmp_path / "my bracket.stl", plan=tmp_path / "plan.toml").verdict == "fail"

    walks.compare(desk, parts.write(tmp_path / "pebble.stl", parts.pebble()))
    desk.see("pebble.stl", expect_error=True)
    assert not desk.find("Deviation")


@pytest.mark.parametrize("name", ["part/mesh.ply", "part.glb"])
def test_a_mesh_file_opens_at_its_size_and_its_picture_is_saved(open_window, tmp_path, name):
    result = parts.scan(parts.pebble(), pixels=60)
    result.save(tmp_path / "part")
    result.save(tmp_path / "part.glb")
    desk = open_window(viewing=tmp_path / name)
    assert mm(desk.read("Size")) == pytest.approx(np.ptp(result.mesh.vertices_mm[:, 0]), abs=0.1)
    desk.idle()
    desk.menu("Save a picture…")
    desk.answer_file(tmp_path / "picture")
    picture = np.asarray(Image.open(tmp_path / "picture.png").convert("L"))
    assert np.mean(picture > 80) > 0.1


def test_a_renderer_that_dies_is_a_message_and_costs_nothing(open_window, tmp_path):
    desk = open_window(viewing=parts.scan(parts.pebble(), pixels=40).save(tmp_path / "part"))
    desk.idle()
    next(child for child in multiprocessing.active_children() if child.name == "renderer").kill()
    desk.menu("Left")
    desk.see("Open3D cannot draw the mesh", expect_error=True)
    assert walks.export(desk, tmp_path / "part.stl")
    drawn = desk.shown.scene.frames_drawn
    desk.menu("Top")
    desk.until(lambda: desk.shown.scene.frames_drawn > drawn)


def test_a_folder_of_results_plays_in_order_from_one_viewpoint(open_window, tmp_path):
    vertices, triangles = parts.pebble()
    for frame in (1, 2, 10, 11):
        parts.scan((vertices + np.array([frame, 0, 0]), triangles), pixels=40).save(tmp_path / "fall" / str(frame))
    desk = open_window(tmp_path, tmp_path / "fall")
    desk.see("fall 1")
    desk.idle()
    pixel = desk.pixel_of([0, 0, 500])
    for _ in range(2):
        QTest.keyClick(desk.widgets(QSlider)[0], Qt.Key.Key_Right)
    desk.see("fall 10")
    desk.click("-1")
    desk.see("fall 2")
    desk.click("Play")
    desk.see("fall 11")
    desk.see("Play")
    hold = desk.shown.worker.start("Busy", lambda busy: busy.sleep(3600))
    desk.key("Space")
    desk.click("Pause")
    hold.cancel()
    desk.see("1 of 4")
    desk.see("Play")
    desk.idle()
    assert desk.pixel_of([0, 0, 500]) == pixel
    assert desk.clipped() == []


def test_a_plan_is_made_on_the_model_before_any_scan_and_judges_a_batch(open_window, tmp_path):
    desk = open_window(viewing=EXAMPLES / "housing.step")
    desk.click("Feature")
    desk.idle()
    from_cad = np.linalg.inv(desk.shown.surface.cad_from_mesh)
    for name, point, typed in [
        ("top", [5, 5, 26], {}),
        ("ledge", [66, 30, 16], {"Distance, ± mm": "+0.3/-0.2", "Zone, mm": "0,5", "To the datums": "top"}),
        ("bore", [14.4, 40.6, 22], {"Diameter, ± mm": "[-0.6, 0.7]"}),
    ]:
        desk.click_point(transform_points(np.array(point, float), from_cad))
        adding = desk.until(lambda: desk.find("Add to the plan"))[0]
        assert adding.visibleRegion().boundingRect() == adding.rect()
        for label, text in {"Name": name, **typed}.items():
            desk.fill(label, text)
        desk.click("Add to the plan")
        desk.see("It is in the plan")
    assert desk.read("Nominal diameter") == "30.000 mm"
    assert desk.clipped() == []

    (tmp_path / "parts").mkdir()
    for name, raised_mm in (("good", 0), ("bad", 0.8)):
        vertices = shifted(housing(), lambda x, y, z: np.isclose(z, 16), [0, 0, raised_mm])
        View(housing(), vertices=vertices, pixels=300).inspection.export(tmp_path / "parts" / f"{name}.stl")
    desk.click("Plan")
    desk.fill("Drawing", "H-80")
    desk.click("Batch…")
    desk.answer_file(tmp_path / "parts")
    desk.see("Of 2 parts, 1 passed, 1 failed")
    desk.fill("Whole surface, ± mm", "0.1")
    desk.until(lambda: not desk.says("Of 2 parts") and not desk.widgets(QTableWidget))

    assert not desk.window.close()
    desk.until(lambda: desk.find("Cancel"))[0].click()
    assert not desk.window.close()
    next(each for each in desk.find("Save…") if each.window() is not desk.window).click()
    desk.answer_file(tmp_path / "plan")
    desk.until(lambda: not isValid(desk.window), expect_error=True)
    saved = Plan.read(tmp_path / "plan.toml")
    assert (saved.drawing, saved.distances[0].tolerance_mm) == ("H-80", (-0.2, 0.3))
    assert (saved.tolerances[0].title, saved.features["bore"].diameter_tolerance_mm) == (
        "parallelism to top",
        (-0.6, 0.7),
    )
