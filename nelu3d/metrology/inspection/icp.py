"""Improving a pose of a scan on its model that is already roughly right."""

import numpy as np

from nelu3d.geometry.icp import outer_sums, point_to_plane_jacobian, solve_twist
from nelu3d.geometry.rigid import OrientedPoints, screw
from nelu3d.geometry.robust import geman_mcclure
from nelu3d.geometry.vectors import dot, length
from nelu3d.metrology.inspection.cad import CadModel

MATCH_COSINE = np.cos(np.radians(35))
_CONSENSUS = 0.6  # of the scan
_DAMPING = 1e-4


def loss_of(scan: OrientedPoints, cad: CadModel, poses: np.ndarray, reach_mm: float) -> np.ndarray:
    """About the share of the points that are off the model. Of two poses with as many, the nearer miss wins."""
    contact = Contact(scan, cad, poses)
    off = np.where(contact.agreement > MATCH_COSINE, np.minimum(contact.away_mm / reach_mm, 1) ** 2, 1)
    return np.mean(0.7 * off + 0.3 * np.minimum(contact.away_mm / (6 * reach_mm), 1), axis=1)


def refine(scan: OrientedPoints, cad: CadModel, poses: np.ndarray, reaches_mm: np.ndarray) -> np.ndarray:
    """Point-to-plane ICP on all the poses at once. A point's pull fades beyond the reach, so a dent moves nothing."""
    for reach_mm in reaches_mm:
        contact = Contact(scan, cad, poses)
        weights = contact.agreement**2 * geman_mcclure((contact.away_mm / reach_mm) ** 2)
        poses = contact.moves(contact.solve(contact.jacobian, contact.gaps_mm, weights)) @ poses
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
    steps = contact.solve(jacobian[draws], gaps_mm[draws], np.ones(draws.shape))
    steps = steps[np.argsort(spread_mm(steps))[:5]]
    for _ in range(12):
        weights = geman_mcclure(((gaps_mm - steps @ jacobian.T) / (4 * spread_mm(steps)[:, None] + 1e-6)) ** 2)
        steps = steps + contact.solve(jacobian, gaps_mm - steps @ jacobian.T, weights)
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
        self.jacobian = point_to_plane_jacobian(placed.points, faces, self._centres[:, None])

    def solve(self, jacobian: np.ndarray, gaps_mm: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The twists that close each set of gaps."""
        rows = np.concatenate([np.broadcast_to(jacobian, (*gaps_mm.shape, 6)), -gaps_mm[..., None]], -1)
        return solve_twist(outer_sums(rows, weights), self._arm, _DAMPING)

    def moves(self, twists: np.ndarray) -> np.ndarray:
        return screw(twists, self._centres)
