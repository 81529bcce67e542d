import json

import numpy as np
import open3d as o3d
import pytest

from nelu3d.core.errors import Refusal
from nelu3d.core.mesh import crop
from nelu3d.geometry.vectors import dot
from nelu3d.metrology.exporting import export as exporting
from nelu3d.metrology.exporting.closing import MADE_UP_COLOUR, close
from nelu3d.metrology.raycasting import Surface
from tests.inspection import parts


@pytest.fixture(scope="module")
def mesh():
    return parts.scan(parts.ball_on_plate(), pixels=100).mesh


def export(*arguments, **keywords):
    return exporting.export(*arguments, **keywords).path


def volume_mm3(solid):
    a, b, c = solid.vertices_mm.astype(float)[solid.triangles.T]
    return dot(a, np.cross(b, c)).sum() / 6


@pytest.mark.parametrize("kind", ["ply", "STL", "obj"])
def test_millimetres_stay_millimetres(mesh, tmp_path, kind):
    plain = export(mesh, tmp_path / f"Ø 40%.{kind}").rename(tmp_path / f"plain.{kind}")  # for Open3D on Windows
    vertices, triangles = parts.arrays(o3d.io.read_triangle_mesh(str(plain)))
    assert vertices[triangles] == pytest.approx(mesh.vertices_mm[mesh.triangles], abs=2e-4)
    assert len(list(tmp_path.iterdir())) == 1


def test_gltf_is_in_metres_and_upright(mesh, tmp_path):
    data = export(mesh, tmp_path / "part.glb").read_bytes()
    gltf = json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")])
    attributes = gltf["meshes"][0]["primitives"][0]["attributes"]
    expected = mesh.vertices_mm[np.unique(mesh.triangles)] * [0.001, -0.001, -0.001]
    assert gltf["accessors"][attributes["POSITION"]]["min"] == pytest.approx(expected.min(axis=0), abs=1e-6)
    assert gltf["accessors"][attributes["POSITION"]]["max"] == pytest.approx(expected.max(axis=0), abs=1e-6)
    assert "COLOR_0" in attributes
    assert not any({"matrix", "scale", "rotation"} & set(node) for node in gltf["nodes"])


@pytest.mark.parametrize("kind", ["ply", "stl", "obj", "glb"])
def test_nothing_is_overwritten_unasked(mesh, tmp_path, kind):
    path = tmp_path / f"part.{kind}"
    path.write_text("mine")
    with pytest.raises(Refusal, match="already exists"):
        export(mesh, path)
    assert path.read_text() == "mine"
    assert export(mesh, path, force=True).stat().st_size > 1000


def test_an_unknown_format_or_a_folder_is_refused(mesh, tmp_path):
    with pytest.raises(Refusal, match=r"\.stl"):
        export(mesh, tmp_path / "part.step")
    (tmp_path / "photos.stl").mkdir()
    with pytest.raises(Refusal, match="is a folder"):
        export(mesh, tmp_path / "photos.stl", force=True)


def test_a_ragged_scan_closes_without_moving_what_was_measured(mesh):
    ragged, _ = crop(mesh, np.random.default_rng(0).random(len(mesh.vertices_mm)) > 0.12)
    solid = close(ragged)
    edges = np.stack([solid.triangles, np.roll(solid.triangles, 1, axis=1)], axis=-1).reshape(-1, 2)
    assert len(np.unique(edges, axis=0)) == len(edges)
    assert np.array_equal(np.unique(edges, axis=0), np.unique(edges[:, ::-1], axis=0))
    assert volume_mm3(solid) > 0
    measured = solid.vertices_mm[(solid.colours != MADE_UP_COLOUR).any(axis=1)]
    assert len(measured) > len(ragged.vertices_mm) / 2
    assert np.abs(Surface(mesh.vertices_mm, mesh.triangles).nearest(measured)[0] - measured).max() < 1e-3


def test_a_dropout_is_filled_and_a_bore_stays_open(mesh):
    dropout, bore = np.array([15, -25, 500]), np.array([35, 10, 500])
    solid = close(crop(mesh, ~parts.in_ball(mesh, dropout, 4) & ~parts.in_ball(mesh, bore, 14))[0])
    hits, _ = Surface(solid.vertices_mm, solid.triangles).cast(np.zeros(3), np.array([dropout, bore]))
    assert hits[0] == pytest.approx(dropout, abs=0.1)
    assert np.isnan(hits[1]).all()


def test_a_crop_keeps_its_triangles_where_they_were():
    mesh = parts.scan(parts.ball_on_plate()).mesh
    keep = mesh.vertices_mm[:, 0] > 10
    cropped, _ = crop(mesh, keep)
    kept = mesh.triangles[keep[mesh.triangles].all(axis=1)]
    assert np.array_equal(cropped.vertices_mm[cropped.triangles], mesh.vertices_mm[kept])
    with pytest.raises(Refusal, match="leave nothing"):
        crop(mesh, np.zeros_like(keep))
