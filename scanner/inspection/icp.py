"""Improving a pose of a scan on its model that is already roughly right."""

import numpy as np

from nelu3d.core.vectors import dot
from nelu3d.scanner.inspection.cad import CadModel
from nelu3d.scanner.inspection.poses import OrientedPoints, motions
from nelu3d.scanner.inspection.surface import length

MATCH_COSINE = np.cos(np.radians(35))
_CONSENSUS = 0.6  # of the scan


def loss_of(scan: OrientedPoints, cad: CadModel, poses: np.ndarray, reach_mm: float) -> np.ndarray:
    """About the share of the points that are off the model. Of two poses with as many, the nearer miss wins."""
    contact = Contact(scan, cad, poses)
    off = np.where(contact.agreement > MATCH_COSINE, np.minimum(contact.away_mm / reach_mm, 1) ** 2, 1)
    return np.mean(0.7 * off + 0.3 * np.minimum(contact.away_mm / (6 * reach_mm), 1), axis=1)


def refine(scan: OrientedPoints, cad: CadModel, poses: np.ndarray, reaches_mm: np.ndarray) -> np.ndarray:
    """Point-to-plane ICP on all the poses at once. A point's pull fades beyond the reach, so a dent moves nothing."""
    for reach_mm in reaches_mm:
        contact = Contact(scan, cad, poses)
        weights = contact.agreement**2 * _pull(contact.away_mm, reach_mm)
        poses = contact.moves(_solve(contact.jacobian, contact.gaps_mm, weights)) @ poses
    return poses


def consensus(scan: OrientedPoints, cad: CadModel, pose: np.ndarray) -> tuple[np.ndarray, float]:
    """The pose, or one that fits most of the scan far better, with the noise that it leaves.

    ICP can tilt a part until a misplaced face and a good one share the error. Fits to a few points at a time cannot.
    """
    contact = Contact(scan, cad, pose[None])
    usable = contact.agreement[0] > MATCH_COSINE
    if usable.sum() < 100:
        return pose, np.inf
    jacobian, gaps_mm = contact.jacobian[0, usable], contact.gaps_mm[0, usable]

    def spread_mm(steps: np.ndarray) -> np.ndarray:
        return np.quantile(np.abs(gaps_mm[:600] - steps @ jacobian[:600].T), _CONSENSUS, axis=1)

    draws = np.random.default_rng(0).integers(len(gaps_mm), size=(300, 8))
    steps = _solve(jacobian[draws], gaps_mm[draws], np.ones(draws.shape))
    steps = steps[np.argsort(spread_mm(steps))[:5]]
    for _ in range(12):
        weights = _pull(gaps_mm - steps @ jacobian.T, 4 * spread_mm(steps)[:, None] + 1e-6)
        steps = steps + _solve(jacobian[None], gaps_mm - steps @ jacobian.T, weights)
    before_mm, after_mm = spread_mm(np.zeros((1, 6)))[0], spread_mm(steps)
    if after_mm.min() > before_mm / 2:  # as on a part that is warped or shrunk all over
        return pose, before_mm
    return contact.moves(steps[[np.argmin(after_mm)]])[0] @ pose, after_mm.min()


class Contact:
    """For each pose and point: the gap to the model along its normal, and how a small move closes it."""

    def __init__(self, scan: OrientedPoints, cad: CadModel, poses: np.ndarray) -> None:
        placed = scan.moved(poses)
        nearest, triangle = cad.surface.nearest(placed.points)
        faces, offsets = cad.normals[triangle], nearest - placed.points
        self._centres, self._arm = placed.points.mean(axis=1), float(length(scan.points.std(axis=0)))
        cosines = dot(faces, placed.normals)
        self.agreement = np.maximum(cosines, 0) if cad.closed else np.abs(cosines)  # one sheet has no outside
        self.away_mm, self.gaps_mm = length(offsets), dot(offsets, faces)
        levers = np.cross(placed.points - self._centres[:, None], faces) / self._arm
        self.jacobian = np.concatenate([levers, faces], axis=-1)

    def moves(self, steps: np.ndarray) -> np.ndarray:
        return motions(steps[:, :3] / self._arm, steps[:, 3:], self._centres)


def _pull(away_mm: np.ndarray, reach_mm: np.ndarray) -> np.ndarray:
    """Geman and McClure's robust weight."""
    return 1 / (1 + (away_mm / reach_mm) ** 2) ** 2


def _solve(jacobian: np.ndarray, gaps_mm: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = np.swapaxes(jacobian * weights[..., None], 1, 2)
    damping = np.eye(6) * (1e-4 * weights.sum(axis=1)[:, None, None] + 1e-12)  # symmetric parts can slide
    return np.linalg.solve(weighted @ jacobian + damping, weighted @ gaps_mm[..., None])[..., 0]
