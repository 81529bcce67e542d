"""Which points of a scan make up one feature. Its bumps and dents are among them: a defect is never an outlier."""

import numpy as np
import scipy

from nelu3d.core.errors import Refusal
from nelu3d.geometry.primitives import Form, Shape
from nelu3d.geometry.vectors import dot, length, unit
from nelu3d.metrology.inspection.deviation import Deviation, measure_from_cad
from nelu3d.metrology.inspection.faces import Face
from nelu3d.metrology.inspection.measured import Measured
from nelu3d.metrology.raycasting import Surface

MIN_POINTS = 30
_WALL_COSINE = np.cos(np.radians(55))
_FACE_COSINE = np.cos(np.radians(35))  # a point on a rounded edge that has turned further is the neighbour's
_MARGIN_SPACINGS = 0.5  # inside a face's outline, so that each point belongs to one face
_CORE_COSINE = np.cos(np.radians(12))
_CLOSE_COSINE = np.cos(np.radians(4.5))
_FORMS: tuple[Form, ...] = ("plane", "cylinder", "sphere")
_DEFECT_HEIGHT = 0.04  # of the scan's size; with no model, anything taller is taken to be designed


def select_over_face(deviation: Deviation, face: Face) -> tuple[np.ndarray, float]:
    """Find the vertices that measure a face of the model, however far it has moved, and the share that they cover."""
    measured, cad, scan, shape = deviation.measured, face.cad, deviation.placed, face.shape
    graph, edge_mm, spacing_mm = measured.graph, measured.edge_mm, measured.spacing_mm
    if shape.form == "surface":
        vertices = np.flatnonzero(face.triangles[deviation.triangle] & measured.reliable)
        return _with_share_seen(measured, face, vertices, cad.surface.nearest(scan.points[vertices])[0])

    within = np.flatnonzero(np.abs(shape.heights(scan.points)) < 0.1 * cad.size)
    feet = shape.feet(scan.points[within])
    low, high = face.corners.min(axis=0) - edge_mm, face.corners.max(axis=0) + edge_mm
    boxed = ((feet > low) & (feet < high)).all(axis=1)
    facing, over, beside = np.zeros((3, len(scan)), bool)
    facing[within] = dot(shape.normals(feet), scan.normals[within]) > _FACE_COSINE
    if boxed.any():
        on_face = Surface(cad.vertices, cad.triangles[face.triangles]).nearest(feet[boxed])[0]
        over[within[boxed]] = ~cad.near_edge(on_face, _MARGIN_SPACINGS * spacing_mm, face.triangles)
    beside[within] = ~over[within]

    # A wall that comes in from beside the face is a neighbour that has moved. One wholly on the face is a defect's.
    candidates = over & measured.reliable & ~graph.connected(over & ~facing, graph.around(beside))
    tested, seeds, strays = np.flatnonzero(candidates & facing), np.zeros_like(over), np.zeros_like(over)
    if len(tested) < MIN_POINTS:
        return tested[:0], 0.0
    pieces = graph.pieces(candidates)
    tested = np.union1d(tested[:: 1 + len(tested) // 5000], tested[np.unique(pieces[tested], return_index=True)[1]])
    off_mm, triangle = measure_from_cad(cad, scan[tested], edge_mm)
    seeds[tested], strays[tested] = face.triangles[triangle], np.abs(off_mm) > edge_mm
    # The floor of a pit may be cut off from the face, and nearer to another. Unlike a neighbour, it ends on the face.
    pits = np.setdiff1d(pieces[strays], pieces[graph.around(beside)])
    vertices = np.flatnonzero(candidates & np.isin(pieces, np.union1d(pieces[seeds], pits)))
    return _with_share_seen(measured, face, vertices, shape.feet(scan.points[vertices]))


def _with_share_seen(
    measured: Measured, face: Face, vertices: np.ndarray, feet: np.ndarray
) -> tuple[np.ndarray, float]:
    """No scan reaches a face's very edge, so a strip along it does not count, unless that is most of the face."""
    if len(vertices) < MIN_POINTS:
        return vertices[:0], 0.0
    wanted = face.cad.sample(1500, face.triangles).points
    for strip_mm in (measured.edge_mm, measured.spacing_mm):
        if (inner := ~face.cad.near_edge(wanted, strip_mm, face.triangles)).mean() > 0.2:
            wanted = wanted[inner]
            break
    wanted = wanted if face.shape.form == "surface" else face.shape.feet(wanted)
    reach_mm = 1.2 * np.sqrt(max(np.quantile(measured.areas_mm2[vertices], 0.9), measured.spacing_mm**2))
    found = scipy.spatial.KDTree(feet, balanced_tree=False, compact_nodes=False)
    return vertices, float(np.isfinite(found.query(wanted, distance_upper_bound=reach_mm)[0]).mean())


def grow_feature(measured: Measured, point_mm: np.ndarray, kind: str | None) -> tuple[np.ndarray, Shape]:
    """Without a model, find the vertices of the plane, cylinder or sphere that spreads farthest from the point."""
    forms = [form for form in _FORMS if kind in (None, form) or (kind, form) == ("hole", "cylinder")]
    away_mm = np.where(measured.reliable, length(measured.cloud.points - point_mm), np.inf)
    normals = unit(measured.graph.links @ (measured.graph.links @ measured.cloud.normals))
    size_mm = float(length(np.ptp(measured.cloud.points, axis=0)))
    seed = int(np.argmin(away_mm))
    best: tuple[float, np.ndarray, Shape] | None = None
    for form in forms:
        for spacings in (6, 20):  # a narrow face needs a small start, and a gentle curve a large one
            start = (away_mm < spacings * measured.spacing_mm) & (normals @ normals[seed] > np.cos(np.radians(30)))
            start = measured.graph.connected(start, away_mm == away_mm[seed])
            if found := _spread(measured, normals, start, form, size_mm):
                score = found[0].sum() * (1 if form == "plane" else 0.7)  # a curve must earn its extra freedom
                best = (score, *found) if best is None or score > best[0] else best
    if best is None:
        raise Refusal(
            f"There is no {kind or 'plane, cylinder or sphere'} at that point.", "Click well inside a larger face."
        )
    _, core, shape = best
    return np.flatnonzero(_add_defects(measured, core, shape, _DEFECT_HEIGHT * size_mm)), shape


def _spread(
    measured: Measured, normals: np.ndarray, start: np.ndarray, form: Form, size_mm: float
) -> tuple[np.ndarray, Shape] | None:
    """Grow by the normals, so that a warped face is followed to its end."""
    cloud, region = measured.cloud, start
    if start.sum() < 12:
        return None
    shape = Shape.guess(form, cloud[start])
    for _ in range(12):
        shape, count = shape.fitted(cloud.points[region][:: 1 + region.sum() // 3000]), region.sum()
        near = np.flatnonzero(np.abs(shape.heights(cloud.points)) < _DEFECT_HEIGHT * size_mm)
        agreeing = np.zeros_like(start)
        agreeing[near] = dot(shape.normals(cloud.points[near]), normals[near]) > _CORE_COSINE
        region = measured.graph.connected(agreeing & measured.reliable, start)
        if region.sum() < MIN_POINTS:
            return None
        if abs(region.sum() - count) < 0.01 * count:
            break
    # A patch of some other surface ends where it has turned away. A real face keeps close to its shape throughout.
    points, facing = cloud.points[region], shape.normals(cloud.points[region])
    if np.median(dot(facing, normals[region])) < _CLOSE_COSINE:
        return None
    noise_mm, bend = np.median(measured.sigma_mm[region]), 1 - length(facing.mean(axis=0))
    close = np.median(np.abs(shape.heights(points))) < max(0.003 * shape.radius, 2 * noise_mm)
    return (region, shape) if form == "plane" or (close and bend > 0.02 and len(points) > 3 * MIN_POINTS) else None


def _add_defects(measured: Measured, core: np.ndarray, shape: Shape, max_height_mm: float) -> np.ndarray:
    """Add the low things that the core surrounds, and keep clear of the rounded edges of everything else."""
    graph, cloud = measured.graph, measured.cloud
    tall = np.abs(shape.heights(cloud.points)) > max_height_mm
    steep = dot(shape.normals(cloud.points), cloud.normals) < _WALL_COSINE
    others = graph.connected(~core, tall)
    # A bump at the face's edge touches the other faces too. Unlike a fillet, it borders mostly on the core.
    pieces = graph.pieces(others & ~steep & ~tall & measured.reliable)
    borders = (pieces[graph.around(side) & (pieces >= 0)] for side in (core, (pieces < 0) & ~core))
    on_core, on_others = (np.bincount(border, minlength=pieces.max() + 2) for border in borders)
    others &= ~(on_core > 1.3 * on_others)[pieces]
    region = graph.connected(~others, core) & ~graph.around(others, 2) & measured.reliable
    return region if region.sum() >= MIN_POINTS else core
