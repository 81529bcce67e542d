"""The best fit of a scan to its CAD model, from any pose. A local defect does not pull it."""

from dataclasses import dataclass

import numpy as np
from nelu3d.scanner.inspection.cad import MM_PER_UNIT, CadModel
from nelu3d.scanner.inspection.measured import Measured
from nelu3d.scanner.inspection.poses import OrientedPoints, motions
from nelu3d.scanner.inspection.surface import length

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.vectors import dot

MATCH_DISTANCE = 0.01  # of the scan's size
NEAR_DISTANCE = 0.04
MATCH_COSINE = np.cos(np.radians(35))
LEAST_MATCHED, LEAST_NEAR = 0.5, 0.7  # of the scan; below both, a map would mean nothing
SURELY_MATCHED = 0.9
WHOLLY_MATCHED = 0.99
MIRROR_MARGIN = 0.01  # of the scan; a symmetric part fits its mirror image equally well
MODEL_SIZES = 0.5, 8  # times the scan's size
MOST_POSES = 12
_CHECK = "Check that it is the right file, and crop away whatever is not the part."


@dataclass(frozen=True, eq=False)
class BestFit:
    cad: CadModel  # in millimetres
    poses: np.ndarray  # (n, 4, 4) cad_from_scan: the best, then any others that fit as well
    matched: float  # the share of the scan that lies on the model
    near: float  # and the share that lies anywhere near it
    size_mm: float  # of the scan
    mirrored: bool = False  # the other-handed part would fit much better

    @property
    def doubt(self) -> str:
        """Empty unless this may be another part."""
        if self.mirrored:
            return f"The scan fits the mirror image of {self.cad.name} better, so it may be the other-handed part."
        if self.matched < SURELY_MATCHED:
            return (
                f"{1 - self.matched:.0%} of the scan is over {MATCH_DISTANCE * self.size_mm:.1f} mm from "
                f"{self.cad.name}. The part is far out of shape, is another part, or was scanned with its fixture."
            )
        return ""


def best_fit(measured: Measured, cad: CadModel, progress: Progress) -> BestFit:
    """The scale is never fitted."""
    scan = measured.sample(40_000)
    size_mm = _size_of_shaped(scan)
    fits = (_align(scan, model, size_mm, progress) for model in _possible_sizes(cad, size_mm))
    fit = max(fits, key=lambda fit: round(fit.matched, 2))
    if fit.matched < LEAST_MATCHED and fit.near < LEAST_NEAR:
        raise Refusal(
            f"The scan does not fit {cad.name}: at best {fit.matched:.0%} of it lies within "
            f"{MATCH_DISTANCE * size_mm:.1f} mm of the model.",
            _CHECK,
        )
    if fit.matched >= WHOLLY_MATCHED:
        return fit
    mirror = _align(scan.moved(np.diag([-1.0, 1, 1, 1])), fit.cad, size_mm, progress, most_poses=2)
    mirrored = mirror.matched >= max(fit.matched + MIRROR_MARGIN, (3 + fit.matched) / 4)
    return BestFit(fit.cad, fit.poses, fit.matched, fit.near, size_mm, mirrored)


def _size_of_shaped(scan: OrientedPoints) -> float:
    """The diagonal of the scan's own box."""
    if len(scan) >= 100:
        along_axes = scan.points @ np.linalg.eigh(np.cov(scan.points.T))[1]
        sides = np.diff(np.quantile(along_axes, [0.002, 0.998], axis=0), axis=0)[0]
        if sides[0] > 0.005 * length(sides):
            return float(length(sides))
    raise Refusal(
        "The scan is too small or too flat to be placed on a model.",
        "Scan the part from a side that shows several faces, or fit a plane to it.",
    )


def _possible_sizes(cad: CadModel, size_mm: float) -> list[CadModel]:
    """Millimetres whenever they are possible: a corner of a bad part could fit a model ten times the size."""
    units = [name for name, mm in MM_PER_UNIT.items() if MODEL_SIZES[0] < cad.size * mm / size_mm < MODEL_SIZES[1]]
    if "millimetres" in units:
        return [cad if cad.units else cad.in_units("millimetres")]
    if units and not cad.units:
        return [cad.in_units(name) for name in sorted(units, key=MM_PER_UNIT.__getitem__)]
    across = f"{cad.size:.4g} {'mm' if cad.units else 'units'}"
    raise Refusal(f"The scan does not fit {cad.name}: it is {size_mm:.0f} mm across, and the model {across}.", _CHECK)


def _align(
    scan: OrientedPoints, cad: CadModel, size_mm: float, progress: Progress, most_poses: int = MOST_POSES
) -> BestFit:
    progress.report("Aligning", 0, 3)
    table, match_mm = cad.pair_table(size_mm / 20), MATCH_DISTANCE * size_mm
    # Thinned points give small features their say in which of several nearly symmetric poses is the right one.
    spread, fine = scan.thinned(table.spacing)[:600], scan.thinned(table.spacing / 3)[:4000]
    poses = table.guess_poses(spread, anchors=50)
    for done, (points, steps, reach, kept) in enumerate([(spread[:80], 5, 4, 32), (spread[:400], 7, 1, most_poses)], 1):
        progress.report("Aligning", done, 3)
        poses = _refine(points, cad, poses, np.geomspace(4, 1, steps) * reach * match_mm)
        loss = _loss(points if done == 1 else fine[:1500], cad, poses, 2 * reach * match_mm)
        poses = _distinct(poses[np.argsort(loss)], spread[:20], 2 * reach * match_mm)[:kept]
    poses = poses[: np.count_nonzero(_loss(fine[:500], cad, poses, 2 * match_mm) <= loss.min() + 0.1) or 1]
    poses = _refine(fine[:800], cad, poses, np.geomspace(1, 0.25, 4) * match_mm)
    loss = _loss(fine, cad, poses, match_mm)
    poses = poses[np.argsort(loss)][np.sort(loss) <= 1.01 * loss.min() + 0.001]
    poses = _distinct(poses, spread[:20], 2 * match_mm)
    # The reach closes in on the noise, so that the fit ends on the good faces and not halfway to a bad one.
    for points in (scan[:2000], scan[:2000], scan[:2000], scan[:8000]):
        noise_mm = 1.4826 * np.median(np.minimum(_mismatch(points[:2000], cad, poses[:1]), size_mm))
        reach_mm = np.clip(5 * noise_mm, 0.05 * match_mm, 2 * match_mm)
        poses[:1] = _refine(points, cad, poses[:1], np.full(3, reach_mm))
    poses[1:] = _refine(scan[:1500], cad, poses[1:], np.full(3, reach_mm)) if len(poses) > 1 else poses[1:]
    away_mm = _mismatch(scan[:8000], cad, poses[:1])
    matched, near = (float(np.mean(away_mm < share * size_mm)) for share in (MATCH_DISTANCE, NEAR_DISTANCE))
    return BestFit(cad, poses, matched, near, size_mm)


def _distinct(poses: np.ndarray, scan: OrientedPoints, apart_mm: float) -> np.ndarray:
    """The first of each group of poses that put the scan in the same place."""
    placed = scan.moved(poses).points
    same = length(placed[:, None] - placed).max(axis=-1) < apart_mm
    return poses[~np.tril(same, -1).any(axis=1)]


def _loss(scan: OrientedPoints, cad: CadModel, poses: np.ndarray, reach_mm: float) -> np.ndarray:
    """About the share of the points that are off the model."""
    return np.mean(np.minimum(_mismatch(scan, cad, poses) / reach_mm, 1) ** 2, axis=1)


def _mismatch(scan: OrientedPoints, cad: CadModel, poses: np.ndarray) -> np.ndarray:
    """Distances (poses, points) to the model, infinite where the two surfaces cross instead of touching."""
    placed = scan.moved(poses)
    nearest, triangle = cad.surface.nearest(placed.points)
    return np.where(_agreement(cad, triangle, placed) > MATCH_COSINE, length(placed.points - nearest), np.inf)


def _agreement(cad: CadModel, triangle: np.ndarray, placed: OrientedPoints) -> np.ndarray:
    """An open model, such as one sheet, has no outside."""
    cosines = dot(cad.normals[triangle], placed.normals)
    return np.maximum(cosines, 0) if cad.closed else np.abs(cosines)


def _refine(scan: OrientedPoints, cad: CadModel, poses: np.ndarray, reaches_mm: np.ndarray) -> np.ndarray:
    """Point-to-plane ICP on all the poses at once. A point's pull fades beyond the reach, so a dent moves nothing."""
    arm = np.sqrt(np.mean((scan.points - scan.points.mean(axis=0)) ** 2))
    for reach_mm in reaches_mm:
        placed = scan.moved(poses)
        nearest, triangle = cad.surface.nearest(placed.points)
        faces, gaps, centres = cad.normals[triangle], nearest - placed.points, placed.points.mean(axis=1)
        weights = _agreement(cad, triangle, placed) ** 2 / (1 + dot(gaps, gaps) / reach_mm**2) ** 2
        jacobian = np.concatenate([np.cross(placed.points - centres[:, None], faces) / arm, faces], axis=-1)
        weighted = np.swapaxes(jacobian * weights[..., None], 1, 2)
        damping = np.eye(6) * (1e-4 * weights.sum(axis=1)[:, None, None] + 1e-12)  # symmetric parts can slide
        step = np.linalg.solve(weighted @ jacobian + damping, weighted @ dot(gaps, faces)[..., None])[..., 0]
        poses = motions(step[:, :3] / arm, step[:, 3:], centres) @ poses
    return poses
