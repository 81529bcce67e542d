"""Mesh files as other programs save them, on paths that Open3D cannot open under Windows."""

import numpy as np
import open3d as o3d
import pytest

from nelu3d.core.errors import Refusal
from nelu3d.core.mesh import Mesh
from nelu3d.core.mesh_reading import read_triangles
from nelu3d.metrology.exporting.export import export

CORNERS = np.float32([[0, 0, 0], [10, 0, 0], [0, 20, 0]])
FACET = "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 10 0 0\nvertex 0 20 0\nendloop\nendfacet\n"
PLY = (
    "ply\nformat ascii 1.0\ncomment Gehäuse\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\n"
    "element face 1\nproperty list uchar int vertex_indices\nend_header\n0 0 0\n10 0 0\n0 20 0\n3 0 1 2\n"
)
TEXTS = {
    "stl": f"solid Gehäuse\n{FACET}endsolid Gehäuse\n",
    "obj": "v 0 0 0\nv 10 0 0\nv 0 20 0\n# Gehäuse\nmtllib Gehäuse.mtl\nusemtl Stahl\nf 1 2 3\n",
    "ply": PLY.format(3),
}


@pytest.mark.parametrize("kind", ["ply", "stl", "obj", "glb"])
def test_no_path_is_handed_to_open3d(tmp_path, monkeypatch, kind):
    for module in (o3d.io, o3d.t.io):
        for name in ("read_triangle_mesh", "write_triangle_mesh"):
            monkeypatch.setattr(module, name, lambda *_: pytest.fail("Windows would garble the path"))
    (folder := tmp_path / "Jörg 零件").mkdir()
    mesh = Mesh(CORNERS, np.float32([[0, 0, 1]] * 3), np.zeros((3, 3), np.uint8), np.int32([[0, 1, 2]]))
    vertices, triangles, *_ = read_triangles(export(mesh, folder / f"Ø 40.{kind}").path)
    assert np.abs(vertices[triangles[0]]) == pytest.approx(CORNERS / (1000 if kind == "glb" else 1))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("cp1252", "\r\n")])
@pytest.mark.parametrize("kind", TEXTS)
def test_names_and_line_ends_do_not_change_the_triangles(tmp_path, kind, encoding, newline):
    (path := tmp_path / f"part.{kind}").write_text(TEXTS[kind], encoding, newline=newline)
    vertices, triangles, *_ = read_triangles(path)
    np.testing.assert_array_equal(vertices[triangles], [CORNERS])


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian"])
def test_a_ply_that_claims_two_billion_vertices_is_refused(tmp_path, encoding):
    (path := tmp_path / "part.ply").write_text(PLY.format(2 * 10**9).replace("ascii", encoding), "utf-8")
    with pytest.raises(Refusal, match="claims 2,000,000,001 elements"):
        read_triangles(path)
