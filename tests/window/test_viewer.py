import numpy as np
import open3d as o3d
import pytest
from nelu3d.scanner.inspection.surface import is_closed
from scipy.spatial.transform import Rotation

from tests.inspection import parts
from tests.window import walks
from tests.window.desk import window


def mm(text):
    return float(text.split()[0])


def test_clicks_on_the_mesh_give_its_true_measures(display, tmp_path):
    with window(display, tmp_path, parts.scan(parts.ball_on_plate()).save(tmp_path / "plate")) as desk:
        desk.click("Distance")
        x, y = desk.pixel_of([30, 0, 500]).astype(int)
        desk.until(lambda: desk.screen()[y, x].min() > 120)
        desk.click_point([10, -20, 500])
        desk.click_point([40, 20, 500])
        assert mm(desk.read("Between the points")) == pytest.approx(50, abs=0.5)

        apart_px = desk.pixel_of([40, 0, 500]) - desk.pixel_of([0, 0, 500])
        desk.xdotool("click", 4)
        desk.settle()
        assert (desk.pixel_of([40, 0, 500]) - desk.pixel_of([0, 0, 500]))[0] > 1.1 * apart_px[0]
        desk.drag((500, 300), (540, 320))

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
        assert not desk.find("Flatness")

        desk.click("Reset view", expect_error=True)
        desk.click("Normals", expect_error=True)
        desk.until(lambda: np.allclose(desk.screen()[y, x], [127, 127, 255], atol=3))
        for view, legend in [("Photo", "white light"), ("Depth", "Depth from"), ("Confidence", "1 is sure")]:
            desk.click(view)
            desk.see(legend)

        desk.click("Crop")
        desk.drag(desk.pixel_of([10, -30, 500]), desk.pixel_of([50, 30, 500]))
        desk.until(lambda: desk.find("Undo crop"))
        desk.click("Export")
        desk.click("PLY")
        vertices, _ = parts.arrays(o3d.io.read_triangle_mesh(walks.export(desk, tmp_path)))
        assert np.ptp(vertices, axis=0)[:2] == pytest.approx([40, 60], abs=2)

        desk.click("Closed")
        desk.click("Save")
        desk.click("Replace it")
        assert is_closed(parts.arrays(o3d.io.read_triangle_mesh(desk.read("Saved")))[1])
        assert desk.clipped() == []


def test_only_the_right_cad_model_gives_a_colour_map(display, tmp_path):
    result = parts.scan(parts.bracket(), Rotation.from_euler("xyz", [140, 35, 70], degrees=True))
    with window(display, tmp_path, result.save(tmp_path / "bracket")) as desk:
        desk.key("Escape")  # which Open3D takes for a wish to quit
        desk.click("CAD")
        desk.fill("cad", str(parts.write(tmp_path / "pebble.stl", parts.pebble())))
        desk.click("Compare")
        desk.see("does not fit pebble.stl", expect_error=True)
        assert not desk.find("Deviation", "Button")
        desk.fill("cad", f'"{parts.write(tmp_path / "my bracket.stl", parts.bracket(), 1 / 25.4)}"')
        desk.click("Compare", expect_error=True)
        assert desk.read("Model's units") == "inches"
        assert mm(desk.read("RMS deviation from my bracket.stl")) < 0.03
        desk.see("red is extra material")
        assert desk.clipped() == []


def test_a_folder_of_results_plays_in_order_from_one_viewpoint(display, tmp_path):
    vertices, triangles = parts.pebble()
    for frame in (1, 2, 10, 11):
        parts.scan((vertices + np.array([frame, 0, 0]), triangles), pixels=40).save(tmp_path / "fall" / str(frame))
    with window(display, tmp_path, tmp_path / "fall") as desk:
        desk.see("fall 1")
        pixel = desk.pixel_of([0, 0, 500])
        desk.slide("frames", 0, 0.67)
        desk.see("fall 10")
        desk.click("-1")
        desk.see("fall 2")
        desk.click("Play")
        desk.see("fall 11")
        desk.see("Play")
        desk.ask("setattr(window, 'hold', window.viewer.shown.worker.start('Busy', lambda busy: busy.sleep(3600)))")
        desk.key("space")
        desk.click("Pause")
        desk.ask("window.hold.cancel()")
        desk.see("1 of 4")
        desk.see("Play")
        desk.idle()
        assert desk.pixel_of([0, 0, 500]) == pytest.approx(pixel)
        assert desk.clipped() == []
