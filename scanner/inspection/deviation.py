"""Aligning a scan to its CAD model from any pose, and the signed deviation between them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from nelu3d.scanner.inspection.cad import CadModel
from nelu3d.scanner.inspection.poses import OrientedPoints, guess_poses

from nelu3d.core.errors import Refusal
from nelu3d.core.mesh import Mesh
from nelu3d.core.progress import Progress
from nelu3d.core.vectors import dot

MM_PER_UNIT = {"millimetres": 1.0, "centimetres": 10.0, "inches": 25.4, "metres": 1000.0, "micrometres": 0.001}
MATCH_DISTANCE = 0.01  # of the scan's size
MATCH_COSINE = np.cos(np.radians(35))
LEAST_MATCHED = 0.9
WHOLLY_MATCHED = 0.99
MIRROR_MARGIN = 0.01  # of the scan; a symmetric part fits its mirror image equally well
LARGEST_MODEL = 8  # times the scan's size
MOST_MODEL_POINTS = 1500


@dataclass(frozen=True, eq=False)
class Deviation:
    deviation_mm: np.ndarray  # for each vertex of the scan; positive where the part has more material than its model
    cad_from_scan: np.ndarray  # (4, 4), with both in millimetres
    model: str
    units: str  # of the CAD file
    matched: float  # the share of the scan that lies on the model
    match_mm: float  # how near to the model that is

    @property
    def misfit(self) -> str:
        """Empty if all but a trace of the scan lies on the model."""
        if self.matched >= WHOLLY_MATCHED:
            return ""
        return f"{1 - self.matched:.1%} of the scan is over {self.match_mm:.1f} mm off the model, or crosses it."

    @cached_property
    def extremes_mm(self) -> tuple[float, float]:
        return float(self.deviation_mm.min()), float(self.deviation_mm.max())

    @cached_property
    def rms_mm(self) -> float:
        return float(np.sqrt(np.mean(self.deviation_mm**2)))


def compare(mesh: Mesh, cad: CadModel, progress: Progress | None = None) -> Deviation:
    """Mesh files do not state their units, so each that gives a possible size is tried. The scale is never fitted."""
    progress = progress or Progress()
    everything = OrientedPoints(mesh.vertices_mm.astype(float), mesh.normals.astype(float))
    scan = everything[np.random.default_rng(0).permutation(len(everything))[:20_000]]
    size_mm = _size_of_shaped(scan)
    possible = {name: mm for name, mm in MM_PER_UNIT.items() if 0.6 < cad.size * mm / size_mm < LARGEST_MODEL}
    if not possible:
        raise Refusal(
            f"{cad.name} is {cad.size:.4g} units across and the scan {size_mm:.0f} mm, which agree in no usual unit.",
            "Check that it is the right file, and crop away whatever is not the part.",
        )
    best = 0.0
    for units, mm in possible.items():  # smallest first: a corner of a block also fits any larger block
        pose, matched = _align(OrientedPoints(scan.points / mm, scan.normals), cad, size_mm / mm, progress)
        if matched >= LEAST_MATCHED:
            if matched < WHOLLY_MATCHED:
                _require_right_hand(
                    OrientedPoints(scan.points / mm, scan.normals), cad, size_mm / mm, matched, progress
                )
            deviation_mm = mm * _signed_distances(OrientedPoints(everything.points / mm, everything.normals), cad, pose)
            pose[:3, 3] = (pose[:3, 3] + cad.centre) * mm
            return Deviation(deviation_mm, pose, cad.name, units, matched, MATCH_DISTANCE * size_mm)
        best = max(best, matched)
    raise Refusal(
        f"The scan does not fit {cad.name}: at best {best:.0%} of it lies within {MATCH_DISTANCE * size_mm:.1f} "
        "mm of the model.",
        "Check that it is the right file, and crop away whatever is not the part.",
    )


def _require_right_hand(scan: OrientedPoints, cad: CadModel, size: float, matched: float, progress: Progress) -> None:
    """Most of a nearly symmetric part fits the model of its other-handed twin."""
    mirror = np.array([-1, 1, 1])
    _, mirrored = _align(OrientedPoints(scan.points * mirror, scan.normals * mirror), cad, size, progress)
    if mirrored >= max(matched + MIRROR_MARGIN, (1 + matched) / 2):
        raise Refusal(
            f"The scan does not fit {cad.name}, but its mirror image: {1 - matched:.1%} of it lies off the model, "
            f"and {1 - mirrored:.1%} off the mirrored one.",
            "Check whether this is the left or the right-handed part.",
        )


def _size_of_shaped(scan: OrientedPoints) -> float:
    """The diagonal of the scan's own box."""
    if len(scan) >= 100:
        along_axes = scan.points @ np.linalg.eigh(np.cov(scan.points.T))[1]
        sides = np.diff(np.quantile(along_axes, [0.002, 0.998], axis=0), axis=0)[0]
        if sides[0] > 2 * MATCH_DISTANCE * np.linalg.norm(sides):
            return float(np.linalg.norm(sides))
    raise Refusal(
        "The scan is too small or too flat to be placed on a model.",
        "Scan the part from a side that shows several faces, or fit a plane to it.",
    )


def _align(scan: OrientedPoints, cad: CadModel, size: float, progress: Progress) -> tuple[np.ndarray, float]:
    """cad_from_scan in the file's units, and the share of the scan that then matches."""
    spacing = size / 20
    while len(model := cad.outside.thinned(spacing)) > MOST_MODEL_POINTS:
        spacing *= 1.15
    progress.report("Aligning", 0, 4)
    spread = scan.thinned(spacing)[:600]
    poses = guess_poses(spread, model, spacing, anchors=60)
    tolerance = MATCH_DISTANCE * size
    # The spread points give small features their say in which of several near-symmetric poses is the right one.
    rounds = [(spread[:120], 6, 4.0, 40), (spread, 10, 1.0, 5), (scan[:5000], 15, 0.25, 1)]
    for done, (points, steps, reach, kept) in enumerate(rounds, 1):
        progress.report("Aligning", done, 4)
        poses = _refine(points, cad, poses, np.geomspace(4 * reach, reach, steps) * tolerance)
        distances = _mismatch(scan.thinned(spacing / 3)[:3000] if kept == 1 else points, cad, poses)
        poses = poses[np.argsort(np.minimum(distances, 2 * max(reach, 1) * tolerance).mean(axis=1))[:kept]]
    return poses[0], float(np.mean(_mismatch(scan, cad, poses) < tolerance))


def _placed(scan: OrientedPoints, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    turned = np.swapaxes(poses[..., :3, :3], -1, -2)
    return scan.points @ turned + poses[..., None, :3, 3], scan.normals @ turned


def _mismatch(scan: OrientedPoints, cad: CadModel, poses: np.ndarray) -> np.ndarray:
    """Distances (poses, points) to the model, infinite where the two surfaces cross instead of touching."""
    points, normals = _placed(scan, poses)
    nearest, faces = cad.surface.nearest(points)
    return np.where(np.abs(dot(faces, normals)) > MATCH_COSINE, np.linalg.norm(points - nearest, axis=-1), np.inf)


def _refine(scan: OrientedPoints, cad: CadModel, poses: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """Point-to-plane ICP on all the poses at once. A point's pull fades beyond the reach, so a dent moves nothing."""
    poses = poses.copy()
    for reach in reaches:
        points, normals = _placed(scan, poses)
        nearest, faces = cad.surface.nearest(points)
        centres = points.mean(axis=1, keepdims=True)
        arm = np.sqrt(np.mean((points - centres) ** 2))
        weights = dot(faces, normals) ** 2 / (1 + np.sum((points - nearest) ** 2, axis=-1) / reach**2) ** 2
        jacobian = np.concatenate([np.cross(points - centres, faces) / arm, faces], axis=-1)
        weighted = np.swapaxes(jacobian * weights[..., None], 1, 2)
        damping = np.eye(6) * (1e-4 * weights.sum(axis=1)[:, None, None] + 1e-12)  # symmetric parts can slide
        step = np.linalg.solve(weighted @ jacobian + damping, weighted @ dot(nearest - points, faces)[..., None])[
            ..., 0
        ]
        move = np.tile(np.eye(4), (len(poses), 1, 1))
        move[:, :3, :3] = scipy.spatial.transform.Rotation.from_rotvec(step[:, :3] / arm).as_matrix()
        move[:, :3, 3] = step[:, 3:] + centres[:, 0] - dot(move[:, :3, :3], centres)
        poses = move @ poses
    return poses


def _signed_distances(scan: OrientedPoints, cad: CadModel, pose: np.ndarray) -> np.ndarray:
    points, normals = _placed(scan, pose)
    offsets = points - cad.surface.nearest(points)[0]
    inside = cad.surface.encloses(points) if cad.closed else dot(offsets, normals) < 0
    return np.linalg.norm(offsets, axis=1) * np.where(inside, -1, 1)
