"""A mesh for others: simplified, textured, tidied, stood square, and in their units."""

import zipfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import open3d as o3d
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from nelu3d import ExportOptions, Inspection, Refusal, inspect
from nelu3d.core.mesh import Mesh, crop
from nelu3d.core.origin import Origin
from nelu3d.core.units import show_lengths
from nelu3d.core.whole import MADE_UP_RGB, Whole
from nelu3d.geometry.mesh import is_closed
from nelu3d.metrology.exporting.export import export
from nelu3d.metrology.exporting.simplifying import simplify
from nelu3d.metrology.inspection.verdicts import format_place
from nelu3d.metrology.raycasting import Surface
from nelu3d.ui import cli
from tests.inspection import parts
from tests.inspection.machined import Plate

TILT = Rotation.from_euler("xyz", [25, -30, 10], degrees=True)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def painted(points_mm):
    return 128 + 100 * np.sin(points_mm / 3)


@pytest.fixture(scope="module")
def ball():
    sphere = trimesh.creation.icosphere(6, 30)
    points = np.float32(sphere.vertices)
    return Mesh(points, points / 30, np.uint8(painted(points)), np.int32(sphere.faces))


def as_whole(solid, unseen):
    mesh = crop(solid, ~unseen)[0]
    solid = replace(solid, colours=np.where(unseen[:, None], np.uint8(MADE_UP_RGB), solid.colours))
    sigmas_mm = np.full((2, len(mesh.normals)), 0.01)
    return Inspection.of(Whole(mesh, solid, np.zeros((2, 2, 3), np.uint8), {"table": None}, *sigmas_mm))


def furthest_mm(one, other):
    points = trimesh.sample.sample_surface(trimesh.Trimesh(*one, process=False), 200_000, seed=0)[0]
    return np.linalg.norm(Surface(*other).nearest(points)[0] - points, axis=1).max()


@pytest.mark.parametrize("tolerance_mm", [0.05, 0.2])
def test_a_simplified_solid_is_closed_and_within_the_error_that_it_states(tolerance_mm):
    mesh = Plate(height=10).scan().mesh
    kept, triangles, error_mm = simplify(mesh.vertices_mm, mesh.triangles, tolerance_mm)
    dense, coarse = (mesh.vertices_mm, mesh.triangles), (mesh.vertices_mm[kept], triangles)
    assert len(triangles) < len(mesh.triangles) / 10
    assert is_closed(triangles)
    assert trimesh.Trimesh(*coarse).euler_number == trimesh.Trimesh(*dense).euler_number
    assert error_mm <= tolerance_mm
    # The error is measured at samples, and the surface between them may stray a little further.
    assert max(furthest_mm(dense, coarse), furthest_mm(coarse, dense)) == pytest.approx(error_mm, rel=0.25)


def test_simplifying_keeps_a_dent_and_a_hole_and_is_not_inspected(ball):
    pole = np.linalg.norm(ball.vertices_mm - [0, 0, 30], axis=1)
    dented = replace(ball, vertices_mm=ball.vertices_mm - np.float32(0.15) * ball.normals * (pole < 1)[:, None])
    holed = crop(dented, np.linalg.norm(ball.vertices_mm - [30, 0, 0], axis=1) > 2)[0]
    again = Inspection.open(export(holed, "ball.ply", ExportOptions(tolerance_mm=0.05)).path)
    assert again.pick(np.zeros(3), np.array([0, 0, 1.0]))[2] == pytest.approx(29.85, abs=0.05)
    assert all(again.pick(np.zeros(3), np.array([30, y, 0.0])) is None for y in (-1.8, 0, 1.8))
    with pytest.raises(Refusal, match="was simplified"):
        again.compared(Plate().model())


@pytest.mark.parametrize("kind", ["glb", "obj"])
def test_a_texture_keeps_the_colours_even_along_its_seams(ball, kind):
    path = export(ball, f"my ball.{kind}", ExportOptions(tolerance_mm=0.2)).path
    assert o3d.io.read_triangle_mesh(str(path)).has_triangle_uvs()
    loaded = trimesh.load_mesh(path, process=False)
    points_mm = loaded.vertices * ([1000, -1000, -1000] if kind == "glb" else 1)
    material = loaded.visual.material
    image = material.baseColorTexture if kind == "glb" else material.image
    for shares in ([1, 0, 0], [0.5, 0.5, 0], [0.3, 0.3, 0.4]):
        colours = trimesh.visual.color.uv_to_interpolated_color(shares @ loaded.visual.uv[loaded.faces], image)[:, :3]
        assert np.quantile(np.abs(colours - painted(shares @ points_mm[loaded.faces])), 0.99) < 14
    assert len(loaded.faces) < len(ball.triangles) / 20


def test_the_files_of_a_texture_are_not_replaced_unasked(ball):
    Path("ball.mtl").write_text("mine")
    with pytest.raises(Refusal, match=r"ball\.mtl already exists"):
        export(ball, "ball.obj", ExportOptions(tolerance_mm=0.2))
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


def test_one_view_loses_the_shading_of_its_flash(ball):
    towards = [0, 0, 300] - ball.vertices_mm
    light = (ball.normals * towards).sum(1) / np.linalg.norm(towards, axis=1) ** 3
    shaded = np.uint8(230 * (light / light.max()).clip(0) ** (1 / 2.2))
    mesh = crop(replace(ball, colours=shaded[:, None].repeat(3, 1)), light > 0.3 * light.max())[0]
    origin = Origin({"projector_mm": [0, 0, 300]})
    path = export(mesh, "ball.glb", ExportOptions(tolerance_mm=0.1), origin=origin).path
    assert np.ptp(mesh.colours) > 80
    assert np.ptp(trimesh.load_mesh(path).visual.material.baseColorTexture) < 10


def test_made_up_surface_takes_the_colour_around_it_unless_it_is_to_be_marked(ball):
    unseen = ball.vertices_mm[:, 2] > 28
    whole = as_whole(replace(ball, colours=np.full_like(ball.colours, 90)), unseen)
    blended = whole.write("blended.ply", ExportOptions(closed=True))
    assert blended.made_up_share == pytest.approx(2 / 60, abs=0.004)
    assert Inspection.open(blended.path).mesh.colours == pytest.approx(90, abs=1)
    assert np.isnan(Inspection.open(blended.path).origin.sigma_mm).sum() == unseen.sum()
    marked = Inspection.open(whole.export("marked.ply", closed=True, mark_made_up=True))
    assert (marked.mesh.colours == MADE_UP_RGB).all(1).sum() == unseen.sum()
    assert not (np.abs(Inspection.open(whole.result.save("saved.ply")).mesh.colours - 90.0) > 1).any()


def test_small_holes_and_islands_go_and_larger_ones_stay(ball):
    def apart_mm(*centre_mm):
        return np.linalg.norm(ball.vertices_mm - centre_mm, axis=1)

    cap = apart_mm(0, 0, 30)
    mesh = crop(ball, (apart_mm(30, 0, 0) > 1.5) & (apart_mm(0, 30, 0) > 4) & ((cap < 2) | (cap > 6)))[0]
    origin = Origin(sigma_mm=np.full(len(mesh.normals), 0.01))
    options = ExportOptions(remove_islands_mm=5, fill_holes_mm=5)
    tidied = Inspection.open(export(mesh, "ball.ply", options, origin=origin).path)
    assert [tidied.pick(np.zeros(3), way) is not None for way in np.eye(3)] == [True, False, False]
    assert tidied.mesh.vertices_mm[np.isnan(tidied.origin.sigma_mm)][0] == pytest.approx([30, 0, 0], abs=0.3)
    assert trimesh.Trimesh(tidied.mesh.vertices_mm, tidied.mesh.triangles).is_winding_consistent


@pytest.mark.parametrize(("units", "name", "radius"), [("mm", "millimeter", 30), ("in", "inch", 30 / 25.4)])
def test_3mf_says_its_units_and_holds_a_solid(ball, units, name, radius):
    origin = Origin({"capture": {"part": "<a> & b"}})
    with zipfile.ZipFile(export(ball, "ball.3mf", ExportOptions(units=units), origin=origin).path) as package:
        target = ElementTree.fromstring(package.read("_rels/.rels"))[0].get("Target")
        model = ElementTree.fromstring(package.read(target[1:]))
    assert (model.get("unit"), model.find(".//{*}object").get("type")) == (name, "model")
    vertices = [[float(vertex.get(axis)) for axis in "xyz"] for vertex in model.iterfind(".//{*}vertex")]
    triangles = [[int(each.get(f"v{at}")) for at in "123"] for each in model.iterfind(".//{*}triangle")]
    assert trimesh.Trimesh(vertices, triangles).volume == pytest.approx(4 / 3 * np.pi * radius**3, rel=1e-3)


@pytest.mark.parametrize("kind", ["ply", "stl", "obj"])
def test_a_file_in_inches_opens_at_its_true_size(ball, kind):
    path = export(ball, f"ball.{kind}", ExportOptions(units="in")).path
    assert trimesh.load_mesh(path).extents == pytest.approx(60 / 25.4, abs=1e-3)
    assert Inspection.open(path).size_mm == pytest.approx(60, abs=0.02)


def test_a_tolerance_may_be_typed_and_reported_in_inches():
    part = Plate(height=10)
    model = parts.write(Path("model.stl"), (part.model().vertices, part.model().triangles))
    report = inspect(part.scan().export("part.ply"), model, tolerance_mm="0.01 in", inches=True)
    assert (report.passed, report.plan.tolerance_mm) == (True, pytest.approx(0.254))
    assert "-0.0100″ to 0.0100″" in " ".join(report.rows[0])
    assert show_lengths(f"at {format_place([25.4, -12.7, 0])}", "in") == "at (1.000, -0.500, 0.000 in)"
    assert show_lengths("25.40 ± 0.25 mm at 3 mm²", "in") == "1.0000 ± 0.0098 in at 3 mm²"


@pytest.mark.parametrize(
    "options", [["--tolerance-mm", "0"], ["--units", "ft"], ["--texture"], ["--fill-holes-mm", "x"]]
)
def test_an_impossible_option_writes_nothing(ball, options, capsys):
    export(ball, "ball.ply")
    assert cli.run(["export", "ball.ply", "--out", "out.stl", *options]) == 1
    assert "Traceback" not in capsys.readouterr().err
    assert not Path("out.stl").exists()


def test_a_tilted_part_has_its_own_size_and_stands_on_the_faces_that_are_chosen():
    tilted = Inspection.of(parts.scan(parts.bracket(), TILT, noise_mm=0.01, pixels=300))
    assert tilted.size_mm == pytest.approx([80, 30, 50], abs=0.8)
    assert trimesh.load_mesh(tilted.squared().export("square.stl")).extents == pytest.approx(tilted.size_mm, abs=1e-3)

    def place(point_mm):
        return TILT.apply(point_mm) + np.array([0, 0, 500])

    front, end = tilted.select(place([-25, 0, -15]), "plane"), tilted.select(place([-40, 0, 0]), "plane")
    stood = tilted.squared(front, end)
    low_mm, high_mm = trimesh.load_mesh(stood.export("stood.stl")).bounds
    assert (low_mm[[0, 2]], high_mm[[0, 2]]) == (pytest.approx([0, 0], abs=0.06), pytest.approx([80, 30], abs=0.8))
    with pytest.raises(Refusal, match="parallel"):
        tilted.squared(front, front)


def test_the_cad_sets_the_frame_of_an_export_and_of_a_section():
    part = Plate(height=10)
    compared = part.scan().compared(part.model())
    vertices = part.model().vertices
    bounds_mm = np.array([vertices.min(0), vertices.max(0)])
    assert trimesh.load_mesh(compared.squared().export("part.stl")).bounds == pytest.approx(bounds_mm, abs=0.2)
    middle_mm = compared.mesh.vertices_mm[np.abs(compared.deviation.placed.points[:, 2] - 5).argmin()]
    with compared.section("z", middle_mm).save("cut.dxf").open("rb") as file:
        drawing = trimesh.load_path(file, "dxf")
    assert (set(drawing.layers), drawing.units) == ({"SCAN", "CAD"}, "millimeters")
    assert drawing.bounds == pytest.approx(bounds_mm[:, :2], abs=0.2)
