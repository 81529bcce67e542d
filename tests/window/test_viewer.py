import numpy as np
import open3d as o3d
import pytest
from nelu3d.scanner.inspection.surface import is_closed
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QSlider
from scipy.spatial.transform import Rotation

from tests.inspection import parts
from tests.window import walks


def mm(text):
    return float(text.split()[0])


def test_clicks_on_the_mesh_give_its_true_measures(open_window, tmp_path):
    desk = open_window(tmp_path, parts.scan(parts.ball_on_plate()).save(tmp_path / "plate"))
    desk.click("Distance")
    desk.idle()
    assert min(desk.colour_at([30, 0, 500])) > 120
    desk.click_point([10, -20, 500])
    desk.click_point([40, 20, 500])
    assert mm(desk.read("Between the points")) == pytest.approx(50, abs=0.5)

    pixel_mm, scene = desk.shown.scene.viewpoint.pixel_mm, desk.shown.scene
    QTest.wheelEvent(desk.window.windowHandle(), scene.mapTo(desk.window, scene.rect().center()), QPoint(0, 120))
    assert scene.viewpoint.pixel_mm < pixel_mm / 1.1
    desk.drag(QPoint(500, 300), QPoint(540, 320))

    desk.click("Sphere")
    desk.click_point([-25, 0, 460])
    desk.click_point([-25, 14, 465.7])
    assert mm(desk.read("Diameter")) == pytest.approx(40, abs=0.1)
    desk.click("Plane")
    desk.click_point([30, 0, 500])
    desk.click_point([30, 20, 500])
    assert mm(desk.read("RMS")) == pytest.approx(0.03, abs=0.005)
    assert desk.clipped() == []
    desk.click_point([-25, 0, 460])
    desk.click_point([-25, 14, 465.7])
    desk.see("not flat", expect_error=True)
    assert not desk.says("Flatness")

    desk.menu("Front")
    desk.click("Normals")
    desk.until(lambda: np.allclose(desk.colour_at([30, 0, 500]), [127, 127, 255], atol=3))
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


def test_only_the_right_cad_model_gives_a_colour_map(open_window, tmp_path):
    result = parts.scan(parts.bracket(), Rotation.from_euler("xyz", [140, 35, 70], degrees=True))
    desk = open_window(tmp_path, result.save(tmp_path / "bracket"))
    desk.click("CAD")
    desk.click("Compare with CAD…")
    desk.answer_file(parts.write(tmp_path / "pebble.stl", parts.pebble()))
    desk.see("does not fit pebble.stl", expect_error=True)
    assert not desk.find("Deviation")
    desk.click("Compare with CAD…")
    desk.answer_file(parts.write(tmp_path / "my bracket.stl", parts.bracket(), 1 / 25.4))
    assert desk.read("Model's units") == "inches"
    assert mm(desk.read("RMS deviation from my bracket.stl")) < 0.03
    desk.see("red is extra material")
    assert desk.clipped() == []


def test_a_folder_of_results_plays_in_order_from_one_viewpoint(open_window, tmp_path):
    vertices, triangles = parts.pebble()
    for frame in (1, 2, 10, 11):
        parts.scan((vertices + np.array([frame, 0, 0]), triangles), pixels=40).save(tmp_path / "fall" / str(frame))
    desk = open_window(tmp_path, tmp_path / "fall")
    desk.see("fall 1")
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
