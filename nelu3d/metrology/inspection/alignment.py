"""The best fit of a scan to its CAD model, from any pose. A local defect does not pull it."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from nelu3d.core.errors import Action, Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.units import MM_PER_UNIT
from nelu3d.geometry.icp import outer_sums, point_to_plane_jacobian, solve_twist, twist_scales
from nelu3d.geometry.rigid import OrientedPoints, screw
from nelu3d.geometry.robust import geman_mcclure
from nelu3d.geometry.vectors import dot, length, unit
from nelu3d.metrology.inspection.cad import CadModel
from nelu3d.metrology.inspection.measured import Measured

MATCH_DISTANCE = 0.01  # of the scan's size
NEAR_DISTANCE = 0.04
MIN_MATCHED, MIN_NEAR = 0.5, 0.7  # of the scan; below both, a map would mean nothing
SURELY_MATCHED = 0.9
WHOLLY_MATCHED = 0.99
MIRROR_MARGIN = 0.01  # of the scan; a symmetric part fits its mirror image equally well
MODEL_SIZES = 0.5, 8  # times the scan's size
MAX_POSES, MAX_SYMMETRIES = 12, 24
_CHECK = "Check that it is the right file, and crop away whatever is not the part."
MATCH_COSINE = np.cos(np.radians(35))
_CONSENSUS = 0.6  # of the scan
_DAMPING = 1e-4
_MIN_UNSTATED_SIZE = 20  # a part that is fewer units across may well be in inches, centimetres or metres
_MIN_POINTS_ACROSS = 30
_MAX_FREE_LEVER = 0.03  # the faces leave a motion free if they move along their normals by less than this share of it


@dataclass(frozen=True, eq=False)
class BestFit:
    cad: CadModel  # in millimetres
    poses: np.ndarray  # (n, 4, 4) cad_from_scan: the best, then any that fit as well and are not its twins
    matched: float  # the share of the scan that lies on the model
    near: float  # and the share that lies anywhere near it
    size_mm: float  # of the scan
    mirrored: bool = False  # the other-handed part would fit much better

    @property
    def misfit(self) -> str:
        """This caution is empty unless the scan may be of another part."""
        if self.mirrored:
            return f"The scan fits the mirror image of {self.cad.name} better, so it may be the other-handed part."
        if self.matched < SURELY_MATCHED:
            return (
                f"{1 - self.matched:.0%} of the scan is over {MATCH_DISTANCE * self.size_mm:.1f} mm from "
                f"{self.cad.name}. The part is far out of shape, is another part, or was scanned with its fixture."
            )
        return ""


def find_best_fit(measured: Measured, cad: CadModel, progress: Progress) -> BestFit:
    """The scale is never fitted."""
    _require_fit_mesh(measured, cad)
    scan = measured.sample(40_000)
    size_mm = _measure_size(scan)
    fits = (_align(scan, model, size_mm, progress) for model in _possible_sizes(cad, size_mm))
    fit = max(fits, key=lambda fit: round(fit.matched, 2))
    if fit.matched < MIN_MATCHED and fit.near < MIN_NEAR:
        raise Refusal(
            f"The scan does not fit {cad.name}: at best {fit.matched:.0%} of it lies within "
            f"{MATCH_DISTANCE * size_mm:.1f} mm of the model.",
            _CHECK,
        )
    if fit.matched >= WHOLLY_MATCHED:
        return fit
    mirror = _align(scan.moved(np.diag([-1.0, 1, 1, 1])), fit.cad, size_mm, progress, max_poses=2)
    mirrored = mirror.matched >= max(fit.matched + MIRROR_MARGIN, (3 + fit.matched) / 4)
    return replace(fit, mirrored=mirrored)


def _require_fit_mesh(measured: Measured, cad: CadModel) -> None:
    """Refuse a mesh whose units are in doubt, or whose points are too far apart to show a defect."""
    size = float(length(np.ptp(measured.cloud.points, axis=0)))
    agrees = cad.units and cad.size < MODEL_SIZES[1] * size
    if size < _MIN_UNSTATED_SIZE and not (measured.origin.in_millimetres or agrees):
        raise Refusal(
            f"The scan is {size:.3g} units across, and its file does not say which units.",
            "State them, or export it in millimetres.",
            Action.state_units,
        )
    if measured.spacing_mm > size / _MIN_POINTS_ACROSS:
        raise Refusal(
            f"The scan is too coarse to judge: its points are {measured.spacing_mm:.1f} mm apart.",
            "Use the mesh as it was scanned, before it was simplified.",
        )


def _measure_size(scan: OrientedPoints) -> float:
    """Measure the diagonal of the scan's own box, and refuse a scan that has too little shape to align."""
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
    """Choose millimetres whenever they are possible: a corner of a bad part could fit a model ten times the size."""
    units = [name for name, mm in MM_PER_UNIT.items() if MODEL_SIZES[0] < cad.size * mm / size_mm < MODEL_SIZES[1]]
    if "millimetres" in units:
        return [cad if cad.units else cad.in_units("millimetres")]
    if units and not cad.units:
        return [cad.in_units(name) for name in sorted(units, key=MM_PER_UNIT.__getitem__)]
    across = f"{cad.size:.4g} {'mm' if cad.units else 'units'}"
    raise Refusal(f"The scan does not fit {cad.name}: it is {size_mm:.0f} mm across, and the model {across}.", _CHECK)


@lru_cache(maxsize=2)
def find_symmetries(cad: CadModel) -> np.ndarray:
    """Find the turns (n, 4, 4) that leave the model as it is, except the identity. A round part gets only a few."""
    poses = _search(cad.outside, cad, cad.size, Progress(), MAX_SYMMETRIES)[0]
    poses = _refine(cad.outside[:1000], cad, poses, np.full(3, 0.25 * MATCH_DISTANCE * cad.size))
    return (poses @ np.linalg.inv(poses[0]))[_are_symmetric(cad, poses, MATCH_DISTANCE * cad.size / 2)][1:]


def _search(
    scan: OrientedPoints, cad: CadModel, size_mm: float, progress: Progress, max_poses: int
) -> tuple[np.ndarray, np.ndarray]:
    """Find different poses that fit, the best first, and the loss of each."""
    progress.report("Aligning", 0, 3)
    table, match_mm = cad.pair_table(size_mm / 20), MATCH_DISTANCE * size_mm
    # Thinned points give small features their say in which of several nearly symmetric poses is the right one.
    spread, fine = scan.thinned(table.spacing)[:600], scan.thinned(table.spacing / 3)[:4000]
    poses = table.guess_poses(spread, anchors=50, per_anchor=4, max_matches=300)[0]
    for done, (points, steps, reach, kept) in enumerate([(spread[:80], 5, 4, 32), (spread[:400], 7, 1, max_poses)], 1):
        progress.report("Aligning", done, 3)
        poses = _refine(points, cad, poses, np.geomspace(4, 1, steps) * reach * match_mm)
        loss = _loss(points, cad, poses, 2 * reach * match_mm)
        poses = poses[np.argsort(loss)]
        poses = poses[_are_distinct(poses, spread[:20], 2 * reach * match_mm)][:kept]
    poses = np.array([_fit_consensus(spread, cad, pose)[0] for pose in poses])
    loss = _loss(fine[:500], cad, poses, 2 * match_mm)
    poses = _refine(fine[:800], cad, poses[loss <= loss.min() + 0.1], np.geomspace(1, 0.25, 4) * match_mm)
    loss = _loss(fine, cad, poses, match_mm)
    order = np.argsort(loss)
    order = order[_are_distinct(poses[order], spread[:20], 2 * match_mm)]
    return poses[order], loss[order]


def _align(
    scan: OrientedPoints, cad: CadModel, size_mm: float, progress: Progress, max_poses: int = MAX_POSES
) -> BestFit:
    (poses, loss), match_mm = _search(scan, cad, size_mm, progress, max_poses), MATCH_DISTANCE * size_mm
    rivals = (loss <= 1.01 * loss[0] + 0.001) & ~_are_symmetric(cad, poses, match_mm)
    poses = np.concatenate([poses[:1], poses[1:][rivals[1:]]])
    # The reach closes in on the noise, so that the fit ends on the good faces and not halfway to a bad one.
    for points in (scan[:2000], scan[:2000], scan[:8000]):
        best, noise_mm = _fit_consensus(points[:2000], cad, poses[0])
        reach_mm = np.clip(5 * noise_mm, 0.05 * match_mm, 2 * match_mm)
        poses[:1] = _refine(points, cad, best[None], np.full(3, reach_mm))
    for index in range(1, len(poses)):
        start = _fit_consensus(scan[:1500], cad, poses[index])[0]
        poses[index] = _refine(scan[:1500], cad, start[None], np.full(3, reach_mm))[0]
    poses[0] = _slide_onto_model(scan[:8000], cad, poses[0])
    contact = _Contact(scan[:8000], cad, poses[:1])
    touching = (contact.agreement > MATCH_COSINE) | (contact.away_mm < match_mm / 2)  # a rounded edge crosses
    away_mm = np.where(touching, contact.away_mm, np.inf)
    matched, near = (float(np.mean(away_mm < share * size_mm)) for share in (MATCH_DISTANCE, NEAR_DISTANCE))
    return BestFit(cad, poses, matched, near, size_mm)


def _slide_onto_model(scan: OrientedPoints, cad: CadModel, pose: np.ndarray) -> np.ndarray:
    """Where the faces leave the scan free to slide, as along an extrusion, draw in whatever hangs over their ends."""
    for _ in range(6):
        contact = _Contact(scan, cad, pose[None])
        scales, held = twist_scales(contact.arm), contact.agreement[0] > MATCH_COSINE
        rows = contact.jacobian[0, held] / scales
        strengths, ways = np.linalg.eigh(rows.T @ rows)
        free = ways[:, strengths < _MAX_FREE_LEVER**2 * len(rows)] / scales[:, None]
        away_mm, points = contact.away_mm[0], contact.placed.points[0]
        levers = point_to_plane_jacobian(points, unit(contact.offsets_mm[0]), contact.centres[0]) @ free
        over = (np.linalg.norm(levers, axis=1) > 0.7) & (away_mm > 0.1 * MATCH_DISTANCE * cad.size)
        if over.mean() < 0.002:
            break
        over &= away_mm >= np.median(away_mm[over])
        pose = contact.moves((free @ np.linalg.lstsq(levers[over], away_mm[over], 0.05)[0])[None])[0] @ pose
    return pose


def _are_symmetric(cad: CadModel, poses: np.ndarray, within_mm: float) -> np.ndarray:
    """Say whether the model lies on itself when it is moved from the first pose to each."""
    turned = cad.landmarks.moved(poses @ np.linalg.inv(poses[0])).points
    return length(turned - cad.surface.nearest(turned)[0]).max(axis=1) < within_mm


def _are_distinct(poses: np.ndarray, scan: OrientedPoints, apart_mm: float) -> np.ndarray:
    """Marks the first of each group of poses that put the scan in the same place."""
    placed = scan.moved(poses).points
    same = length(placed[:, None] - placed).max(axis=-1) < apart_mm
    return ~np.tril(same, -1).any(axis=1)


def _loss(scan: OrientedPoints, cad: CadModel, poses: np.ndarray, reach_mm: float) -> np.ndarray:
    """The loss is about the share of the points that are off the model. Among equals, the nearer miss wins."""
    contact = _Contact(scan, cad, poses)
    off = np.where(contact.agreement > MATCH_COSINE, np.minimum(contact.away_mm / reach_mm, 1) ** 2, 1)
    return np.mean(0.7 * off + 0.3 * np.minimum(contact.away_mm / (6 * reach_mm), 1), axis=1)


def _refine(scan: OrientedPoints, cad: CadModel, poses: np.ndarray, reaches_mm: np.ndarray) -> np.ndarray:
    """Run point-to-plane ICP on all the poses at once. A point's pull fades past the reach, so dents move nothing."""
    for reach_mm in reaches_mm:
        contact = _Contact(scan, cad, poses)
        weights = contact.agreement**2 * geman_mcclure((contact.away_mm / reach_mm) ** 2)
        poses = contact.moves(contact.solve(contact.jacobian, contact.gaps_mm, weights)) @ poses
    return poses


def _fit_consensus(scan: OrientedPoints, cad: CadModel, pose: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the pose, or one that fits most of the scan far better, with the noise that it leaves.

    ICP can tilt a part until a misplaced face and a good one share the error. Fits to a few points at a time cannot.
    """
    contact = _Contact(scan, cad, pose[None])
    usable = contact.agreement[0] > MATCH_COSINE
    if usable.sum() < 100:
        return pose, np.inf
    jacobian, gaps_mm = contact.jacobian[0, usable], contact.gaps_mm[0, usable]

    def spread_mm(steps: np.ndarray) -> np.ndarray:
        return np.quantile(np.abs(gaps_mm[:600] - steps @ jacobian[:600].T), _CONSENSUS, axis=1)

    draws = np.random.default_rng(0).integers(len(gaps_mm), size=(300, 8))
    steps = contact.solve(jacobian[draws], gaps_mm[draws], np.ones(draws.shape))
    steps = steps[np.argsort(spread_mm(steps))[:5]]
    for _ in range(12):
        weights = geman_mcclure(((gaps_mm - steps @ jacobian.T) / (4 * spread_mm(steps)[:, None] + 1e-6)) ** 2)
        steps = steps + contact.solve(jacobian, gaps_mm - steps @ jacobian.T, weights)
    before_mm, after_mm = spread_mm(np.zeros((1, 6)))[0], spread_mm(steps)
    if after_mm.min() > before_mm / 2:  # as on a part that is warped or shrunk all over
        return pose, before_mm
    return contact.moves(steps[[np.argmin(after_mm)]])[0] @ pose, after_mm.min()


class _Contact:
    """Each pose and point has a gap to the model along its normal, and a Jacobian of how a small move closes it."""

    def __init__(self, scan: OrientedPoints, cad: CadModel, poses: np.ndarray) -> None:
        self.placed = placed = scan.moved(poses)
        nearest, triangle = cad.surface.nearest(placed.points)
        faces, offsets = cad.normals[triangle], nearest - placed.points
        self.centres, self.arm = placed.points.mean(axis=1), float(length(scan.points.std(axis=0)))
        cosines = dot(faces, placed.normals)
        self.agreement = np.maximum(cosines, 0) if cad.closed else np.abs(cosines)  # one sheet has no outside
        self.offsets_mm, self.away_mm, self.gaps_mm = offsets, length(offsets), dot(offsets, faces)
        self.jacobian = point_to_plane_jacobian(placed.points, faces, self.centres[:, None])

    def solve(self, jacobian: np.ndarray, gaps_mm: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Find the twists that close each set of gaps."""
        rows = np.concatenate([np.broadcast_to(jacobian, (*gaps_mm.shape, 6)), -gaps_mm[..., None]], -1)
        return solve_twist(outer_sums(rows, weights), self.arm, _DAMPING)

    def moves(self, twists: np.ndarray) -> np.ndarray:
        return screw(twists, self.centres)
