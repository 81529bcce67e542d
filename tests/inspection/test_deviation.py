import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nelu3d.core.errors import Refusal
from nelu3d.core.mesh import Mesh, crop
from nelu3d.metrology.inspection.cad import CadModel
from nelu3d.metrology.inspection.deviation import compare
from tests.inspection import parts

OBLIQUE = Rotation.from_euler("xyz", [140, 35, 70], degrees=True)


@pytest.mark.parametrize(("shape", "seed"), [(parts.bracket, 4), (parts.bracket, 1), (parts.pebble, 2)])
def test_any_starting_pose_is_found(shape, seed):
    rotation = Rotation.random(random_state=seed)
    vertices, triangles = shape()
    found = compare(parts.scan(shape(), rotation).mesh, CadModel("part", vertices + 3000, triangles))
    assert found.rms_mm < 0.03
    assert not found.misfit
    assert np.degrees((Rotation.from_matrix(found.cad_from_scan[:3, :3]) * rotation).magnitude()) < 0.1
    assert found.cad_from_scan @ [0, 0, 500, 1] == pytest.approx([3000, 3000, 3000, 1], abs=0.1)


@pytest.mark.parametrize(("name", "mm", "units"), [("Ø.STL", 25.4, "inches"), ("part.glb", 1000, "metres")])
def test_other_units_are_noticed(tmp_path, name, mm, units):
    cad = CadModel.read(parts.write(tmp_path / name, parts.bracket(), 1 / mm))
    found = compare(parts.scan(parts.bracket(), OBLIQUE).mesh, cad)
    assert found.units == units
    assert found.rms_mm < 0.03


@pytest.mark.parametrize("untidy", [lambda triangles: triangles[:, ::-1], lambda triangles: triangles[1:, ::-1]])
def test_a_bump_is_positive_and_a_dent_negative_in_an_inside_out_or_open_model(untidy):
    vertices, triangles = parts.pebble()
    mesh = parts.scan(parts.pebble(), OBLIQUE).mesh
    bump, dent = (parts.in_ball(mesh, mesh.vertices_mm[len(mesh.vertices_mm) * tenth // 10], 6) for tenth in (3, 7))
    moved = mesh.vertices_mm + mesh.normals * (1.5 * bump - 0.6 * dent)[:, None]
    found = compare(Mesh(moved, mesh.normals, mesh.colours, mesh.triangles), CadModel("p", vertices, untidy(triangles)))
    assert np.median(found.deviation_mm[bump]) == pytest.approx(1.5, abs=0.05)
    assert np.median(found.deviation_mm[dent]) == pytest.approx(-0.6, abs=0.05)
    assert np.abs(found.deviation_mm[~bump & ~dent]).mean() < 0.03


def test_a_model_that_is_nothing_like_the_scan_is_refused():
    with pytest.raises(Refusal, match="does not fit"):
        compare(parts.scan(parts.bracket(), OBLIQUE).mesh, CadModel("part", *parts.pebble()))


@pytest.mark.parametrize(("scale", "caution"), [(1.3, "is another part"), ([-1, 1, 1], "other-handed")])
def test_a_similar_model_gets_a_map_and_a_caution(scale, caution):
    vertices, triangles = parts.pebble()
    assert (
        caution in compare(parts.scan(parts.pebble(), OBLIQUE).mesh, CadModel("p", vertices * scale, triangles)).misfit
    )


def test_one_flat_face_fits_anything_and_is_refused():
    mesh = parts.scan(parts.ball_on_plate()).mesh
    with pytest.raises(Refusal, match="too flat"):
        compare(crop(mesh, mesh.vertices_mm[:, 0] > 10)[0], CadModel("part", *parts.bracket()))


@pytest.mark.parametrize(
    ("name", "cause"), [("a.step", "as a fine STL"), ("a.stl", "no readable"), ("a.ply", "no readable")]
)
def test_an_unreadable_model_is_named(tmp_path, name, cause):
    with pytest.raises(Refusal, match="no file"):
        CadModel.read(tmp_path / name)
    (tmp_path / name).write_text("ISO-10303-21;")
    with pytest.raises(Refusal, match=cause):
        CadModel.read(tmp_path / name)
