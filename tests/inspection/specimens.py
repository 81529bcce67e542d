"""Good and bad copies of CAD models, as a scanner would deliver them."""

from functools import cache
from pathlib import Path

import numpy as np
import open3d as o3d
from scipy.spatial.transform import Rotation

from nelu3d import Inspection, Plan
from nelu3d.metrology.inspection.cad import CadModel
from nelu3d.metrology.inspection.sources import bare_mesh
from tests.inspection import parts

EXAMPLES = Path(__file__).parents[2] / "examples"
AWAY = np.array([0, 0, 500])


@cache
def housing():
    """80 x 60 mm, 26 mm high up to x = 50 and 16 mm beyond, with a bore of 30 mm at (25, 30)."""
    return CadModel.read(EXAMPLES / "housing.step")


@cache
def block():
    return CadModel("block", *parts.arrays(o3d.geometry.TriangleMesh.create_box(90, 40, 25)))


def shifted(cad, which, by):
    """The model's vertices, with those for which `which(x, y, z)` holds moved."""
    return cad.vertices + np.outer(which(*cad.vertices.T), by)


def bump(at, height, width=6):
    def raised(points):
        away = np.linalg.norm(points - at, axis=1)
        return points + np.outer(height * np.clip(2 - 4 * away / width, 0, 1), [0, 0, 1])

    return raised


class View:
    """One scan of the model from a side. `warp` moves the measured points, in the part's frame."""

    def __init__(self, cad, side=(0.6, 0.45, 1), vertices=None, warp=lambda points: points, pixels=220):
        self._turn, self._middle = Rotation.align_vectors([[0, 0, -1]], [side])[0], cad.vertices.mean(axis=0)
        vertices = cad.vertices if vertices is None else vertices
        mesh = parts.scan((vertices - self._middle, cad.triangles), self._turn, 0.02, pixels).mesh
        points = self._turn.inv().apply(mesh.vertices_mm - AWAY) + self._middle
        self.inspection = Inspection(None, bare_mesh(self.at(warp(points)), mesh.triangles))

    def at(self, points):
        return self._turn.apply(np.array(points, float) - self._middle) + AWAY


def all_round(cad, vertices=None, warp=lambda points: points, pixels=170, seed=1):
    """The model seen from four sides, as one mesh in some other frame."""
    points, triangles, count = [], [], 0
    for side in [(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]:
        view = View(cad, side, vertices, warp, pixels)
        mesh = view.inspection.mesh
        points.append(view._turn.inv().apply(mesh.vertices_mm - AWAY))
        triangles.append(mesh.triangles + count)
        count += len(mesh.vertices_mm)
    turned = Rotation.random(random_state=seed).apply(np.vstack(points)) + AWAY
    return Inspection(None, bare_mesh(turned, np.vstack(triangles)))


def plan(text):
    Path("plan.toml").write_text(text, "utf-8")
    return Plan.read("plan.toml")


def checks(report):
    return {check.title: check for check in report.checks}
