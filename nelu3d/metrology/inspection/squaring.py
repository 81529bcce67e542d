"""A frame in which a part stands square: z is up, it rests on z = 0, and its flat faces are square to the axes."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from nelu3d.core.errors import Refusal
from nelu3d.core.mesh import Mesh
from nelu3d.geometry.primitives import Shape
from nelu3d.geometry.vectors import unit

_SAMPLES, _CANDIDATES = 20_000, 400
_ALONG, _ACROSS = np.cos(np.radians(3)), np.sin(np.radians(3))
_MIN_FLAT_SHARE = 0.04  # of the surface. A sphere has a thirtieth of this within the same angle
_MIN_SINE = 0.2  # between two features that set the axes


def find_square_frame(mesh: Mesh, rough: np.ndarray) -> np.ndarray:
    """Return `part_from_mesh`. Of the ways to stand square it is the nearest to the rotation `rough`.

    An axis that no flat face sets stays as it is there.
    """
    normals = mesh.normals[:: len(mesh.normals) // _SAMPLES + 1].astype(float)
    rotation = rough
    if (first := _find_flat(normals, normals)) is not None:
        second = _find_flat(normals[np.abs(normals @ first) < _ACROSS], normals)
        second = rough[np.abs(rough @ first).argmin()] if second is None else second
        ways = Rotation.create_group("O").as_matrix() @ _build_rotation(first, second)
        rotation = ways[np.einsum("nij,ij->n", ways, rough).argmax()]
    return _place(mesh, rotation, [])


def find_frame_of(mesh: Mesh, shapes: Sequence[Shape], rough: np.ndarray) -> np.ndarray:
    """The part stands on the first plane, or along the first axis. A second shape sets x, and all set the origin."""
    first, *others = skeletons = [shape.skeleton for shape in shapes]
    if first.form not in ("plane", "cylinder"):
        raise Refusal(f"A part cannot stand on a {first.kind}.", "Choose a plane, a hole or a cylinder first.")
    up = -first.axis if first.form == "plane" else first.axis * np.copysign(1, first.axis @ rough[2])
    across = find_square_frame(mesh, _build_rotation(up, rough[np.abs(rough @ up).argmin()]))[0, :3]
    if others:
        second = others[0]
        if second.form in ("plane", "cylinder") and np.linalg.norm(np.cross(up, second.axis)) > _MIN_SINE:
            across = -second.axis
        elif second.form == "plane":
            raise Refusal("The second face is parallel to the first, so it cannot set x.", "Choose a side face.")
        elif first.has_axis and np.linalg.norm(first.radial(second.centre)) > first.radius * _MIN_SINE:
            across = first.radial(second.centre)
    return _place(mesh, _build_rotation(up, across), skeletons)


def _find_flat(among: np.ndarray, normals: np.ndarray) -> np.ndarray | None:
    """Return the direction in which most of the surface faces, either way."""
    candidates = among[:: len(among) // _CANDIDATES + 1]
    counts = (np.abs(candidates @ among.T) > _ALONG).sum(1)
    if counts.max(initial=0) < _MIN_FLAT_SHARE * len(normals):
        return None
    direction = candidates[counts.argmax()]
    for _ in range(3):
        cosines = normals @ direction
        direction = unit((np.sign(cosines) * (np.abs(cosines) > _ALONG)) @ normals)
    return direction


def _build_rotation(up: np.ndarray, across: np.ndarray) -> np.ndarray:
    away = unit(np.cross(up, across))
    return np.array([np.cross(away, up), away, up])


def _place(mesh: Mesh, rotation: np.ndarray, shapes: Sequence[Shape]) -> np.ndarray:
    """Each shape in turn fixes what it can of the origin. What is left centres the part, and rests it on z = 0."""
    turned = mesh.vertices_mm @ rotation.T
    origin = np.append((turned.min(0) + turned.max(0))[:2] / 2, turned[:, 2].min())
    for shape in reversed(shapes):
        along = np.abs(rotation @ shape.axis) > _ALONG
        fixed = along if shape.form == "plane" else ~along * along.any() if shape.has_axis else np.ones(3, bool)
        origin = np.where(fixed, rotation @ shape.centre, origin)
    return np.vstack([np.column_stack([rotation, -origin]), [0, 0, 0, 1]])
