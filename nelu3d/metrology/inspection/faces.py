"""The whole plane, slot, cylinder, cone, sphere or free surface of a CAD model that a point lies on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.geometry.primitives import Form, Shape
from nelu3d.geometry.rigid import OrientedPoints
from nelu3d.geometry.vectors import dot, length, unit
from nelu3d.metrology.inspection.cad import COPLANAR_COSINE, CadModel

_EXACT = 4e-6  # of the model's size, for files that keep few digits
_DIGITS = 2e-7  # single precision
_TYPED_MM = 0.5  # how far from its face a typed point may lie
_FACET_COSINE = np.cos(np.radians(25))
_PATCH = 10  # triangles
_MIN_FACETS = 4  # any two lie on a cylinder, and so do a flat and the first facets of its two fillets


@dataclass(frozen=True, eq=False)
class Face:
    cad: CadModel
    triangles: np.ndarray  # a mask
    shape: Shape  # centred on the face

    @cached_property
    def corners(self) -> np.ndarray:
        return self.cad.vertices[np.unique(self.cad.triangles[self.triangles])]

    @property
    def area_mm2(self) -> float:
        return float(self.cad.areas[self.triangles].sum())

    @cached_property
    def point_mm(self) -> np.ndarray:
        """`face_named` finds the face by this point."""
        return self.cad.point_on(self.triangles)


def find_face(cad: CadModel, triangle: int, kind: str | None = None) -> Face | None:
    """Returns None if the triangle belongs to no face of that kind. With no kind, the simplest that fits is taken."""
    if kind == "surface":
        triangles = cad.faces == cad.faces[triangle]
        return Face(cad, triangles, Shape("surface", cad.point_on(triangles), cad.normals[triangle]))
    if kind in ("plane", "slot"):
        plane = _grow_plane(cad, triangle)
        return plane if kind == "plane" else _find_slot(plane)
    if kind == "cone":
        return _find_curved_face(cad, triangle, ["cone"])
    face = _find_curved_face(cad, triangle, ["cylinder", "sphere"])
    if kind or face:
        return face if face and (kind is None or face.shape.form == kind.replace("hole", "cylinder")) else None
    # One facet of a free form is flat, and one band of a fillet is a cone. Both have neighbours of about their size.
    for face in (_grow_plane(cad, triangle), _find_curved_face(cad, triangle, ["cone"])):
        if face and face.area_mm2 > 0.5 * cad.areas[cad.faces == cad.faces[triangle]].sum():
            return face
    return find_face(cad, triangle, "surface")


def face_named(cad: CadModel, kind: str, point_mm: np.ndarray) -> Face:
    """Find a face as a plan gives it: by a point on it, on its axis or median plane, or at its centre."""
    nearest, (triangle,) = cad.surface.nearest(point_mm[None])
    away_mm = float(length(nearest[0] - point_mm))
    directions = unit(np.random.default_rng(0).normal(size=(24, 3)))
    candidates = [triangle, *cad.surface.nearest(point_mm + 1e-4 * cad.size * directions)[1]]
    faces = [face for face in _find_faces(cad, candidates, kind) if face.shape.kind == kind or kind == "cylinder"]
    faces = faces if away_mm <= _TYPED_MM else []
    if not faces and kind not in ("plane", "surface"):
        # Look around from the centre, which may lie at an end.
        starts = point_mm + _TYPED_MM * directions
        hit = cad.surface.cast(starts[:, None], unit(np.random.default_rng(1).normal(size=(8, 3))))[1].ravel()
        around = _find_faces(cad, hit[hit >= 0].tolist(), kind)
        faces = [f for f in around if length(f.shape.radial(point_mm)) <= _TYPED_MM and _is_level_with(f, point_mm)]
        faces = [face for face in faces if face.shape.kind == kind] or (faces if kind == "cylinder" else [])
    if len(faces) == 1:
        return faces[0]
    place = f"[{', '.join(f'{mm:zg}' for mm in point_mm)}]"
    if faces:
        raise Refusal(f"More than one {kind} of {cad.name} meets at {place}.", "Give a point well inside one face.")
    how_far = f", which is {away_mm:.1f} mm from its surface" if away_mm > _TYPED_MM else ""
    raise Refusal(
        f"{cad.name} has no {kind} at {place}{how_far}.",
        "Check the kind, and give a point on the face, in millimetres in the model's frame.",
    )


def _find_faces(cad: CadModel, triangles: list[int], kind: str) -> list[Face]:
    faces, tried = [], np.zeros(len(cad.triangles), bool)
    for triangle in triangles:
        if not tried[triangle]:
            face = find_face(cad, triangle, kind)
            faces += [face] if face else []
            tried |= (face or _grow_plane(cad, triangle)).triangles
    return faces


def _is_level_with(face: Face, point_mm: np.ndarray) -> bool:
    if face.shape.form == "slot":
        low, high = face.corners.min(axis=0) - _TYPED_MM, face.corners.max(axis=0) + _TYPED_MM
        return bool(np.all((low <= point_mm) & (point_mm <= high)))
    along = (face.corners - point_mm) @ face.shape.axis
    return face.shape.form == "sphere" or along.min() - _TYPED_MM <= 0 <= along.max() + _TYPED_MM


def _grow_plane(cad: CadModel, seed: int) -> Face:
    shape = Shape("plane", cad.vertices[cad.triangles[seed, 0]], cad.normals[seed])
    triangles = cad.smooth.connected(cad.normals @ shape.axis > COPLANAR_COSINE, np.arange(len(cad.areas)) == seed)
    triangles[seed] = True
    areas, corners = cad.areas[triangles], cad.vertices[cad.triangles[triangles]]
    centre = np.average(corners.mean(axis=1), axis=0, weights=areas + 1e-30)
    return Face(cad, triangles, Shape("plane", centre, unit(areas @ cad.normals[triangles])))


def _find_slot(wall: Face) -> Face | None:
    """Pair a wall with the parallel one that faces it across open space."""
    cad, normal = wall.cad, wall.shape.axis
    across = cad.surface.cast(cad.sample(50, wall.triangles).points + 1e-4 * cad.size * normal, normal)[1]
    across = across[(across >= 0) & (cad.normals[across] @ normal < -COPLANAR_COSINE)]
    if not len(across):
        return None
    other = _grow_plane(cad, int(np.bincount(across).argmax()))
    width_mm, middle = float(wall.shape.heights(other.shape.centre)), (wall.shape.centre + other.shape.centre) / 2
    return Face(cad, wall.triangles | other.triangles, Shape("slot", middle, normal, width_mm / 2, hollow=True))


def _find_curved_face(cad: CadModel, seed: int, forms: list[Form]) -> Face | None:
    """Each of some patches around the seed proposes a shape, since one may reach onto a tangent face."""
    links, random, sizes = cad.smooth.links, np.random.default_rng(0), np.log(cad.areas + 1e-30)
    for attempt in range(12):
        # The facets of one face tend to be alike in size. Later patches care less about that.
        unlike, patch = np.abs(sizes - sizes[seed]) + 0.3 * attempt * random.random(len(sizes)), [seed]
        while len(patch) < _PATCH and len(beside := np.setdiff1d(links[patch].indices, patch)):
            patch.append(beside[np.argmin(unlike[beside])])
        if _count_facets(cad.normals[patch]) < 3:
            continue
        corners = OrientedPoints(cad.vertices[cad.triangles[patch].ravel()], cad.normals[patch].repeat(3, axis=0))
        for form in forms:
            shape = Shape.guess(form, corners).fitted(corners.points)
            # A mesh's corners lie on the true surface, far more closely than the middles of its facets do.
            sag_mm = np.abs(shape.heights(corners.points.reshape(-1, 3, 3).mean(axis=1))).max()
            exact_mm = min(0.1 * sag_mm, _EXACT * cad.size) + _DIGITS * np.abs(corners.points).max()
            fits = np.abs(shape.heights(corners.points)).max() < exact_mm and 0 < shape.radius < 10 * cad.size
            if fits and (face := _grow_curved_face(cad, seed, shape, 3 * exact_mm)):
                return face
    return None


def _grow_curved_face(cad: CadModel, seed: int, shape: Shape, exact_mm: float) -> Face | None:
    triangles = seeds = np.arange(len(cad.triangles)) == seed
    for _ in range(10):
        on_it, count = (np.abs(shape.heights(cad.vertices)) < exact_mm)[cad.triangles].all(axis=1), triangles.sum()
        centres = cad.vertices[cad.triangles[on_it]].mean(axis=1)
        on_it[on_it] = dot(shape.normals(centres), cad.normals[on_it]) > _FACET_COSINE
        if not (triangles := cad.smooth.connected(on_it, seeds)).any():
            return None
        corners = cad.vertices[np.unique(cad.triangles[triangles])]
        shape = shape.fitted(corners)
        if triangles.sum() <= count:
            break
    # The two rims of a cone or of one band of a fillet lie on a sphere too, but have no corner between them.
    inner = ~cad.near_edge(corners, 0.01 * shape.radius, triangles)
    if _count_facets(cad.normals[triangles]) < _MIN_FACETS or (shape.form == "sphere" and inner.sum() < 4):
        return None
    if shape.has_axis:
        along = (corners - shape.centre) @ shape.axis
        shape = shape.centred_on(corners[[along.argmin(), along.argmax()]])
    if shape.form == "cylinder":
        shape = replace(shape, axis=shape.axis * np.sign(shape.axis[np.argmax(np.abs(shape.axis))]))
    return Face(cad, triangles, shape)


def _count_facets(normals: np.ndarray) -> int:
    """Count the different directions, but no further than is needed."""
    count = 0
    while len(normals) and count < _MIN_FACETS:
        normals, count = normals[1:][normals[1:] @ normals[0] <= COPLANAR_COSINE], count + 1
    return count
