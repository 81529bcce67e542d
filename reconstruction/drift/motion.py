"""The projector's motion is fitted to points whose place is known and the stripes that now fall on them.

Its light moves with it as one rigid body, so the moved calibration is the old one behind one more 4 x 4 matrix. A
lens that warms also zooms a little.
"""

from dataclasses import dataclass, replace
from operator import attrgetter

import cv2
import numpy as np

from nelu3d.geometry.rigid import transform_points
from nelu3d.geometry.robust import Fit, fit_robustly, mad_sigma
from nelu3d.geometry.vectors import unit
from nelu3d.reconstruction.drift.light_geometry import Readings
from nelu3d.reconstruction.field.calibration import Calibration

# The unknowns are turns about, then slides along, the three axes of `_Projector`, and a zoom. Each is in millimetres:
# how far it moves the light in the volume. Each prior is a multiple of the movement that is seen.
_ANY_WAY = np.array([1, 1, 1, 1, 1, 1, 0.5])
_ALONG_STRIPES = np.array([40, 1, 1, 1, 40, 1, 0.5])  # which shows only as far as they are bent
_MOSTLY_TURN = np.array([1, 1, 1, 0.15, 0.15, 0.15, 0.5])  # about a foot or a screw, which is not far from the lens
_NEIGHBOURHOOD = 0.06  # share of their depth within which points have the field's errors in common
_MAX_OVERLAP = 4  # points that count as one
_MODEL_SHARE = 0.001  # of the shift, added to each point's sigma
_MIN_SIGMA_W = 0.005  # for each unit of binning
_MAX_SLIDE = 0.01  # share of the throw that caps the prior along the stripes
_PROBED_SHARE = 0.6  # of the way from the volume's middle to its corners


@dataclass(frozen=True, eq=False)
class ProjectorMotion:
    calibrated_from_camera: np.ndarray  # (4, 4): where the light that now falls on a point fell in the calibration
    shift_mm: float  # the RMS error of depth in the volume before the correction
    sigma_mm: float  # the same once it has been corrected
    seen_mm: float  # the RMS error at the measured points, which does not depend on the prior
    scatter_mm: float  # what neither it nor noise explains at the points, as an error of depth
    fit: Fit
    overlap: np.ndarray  # how many points like each count as one
    reach_mm: float  # the prior's scale
    cost: float  # as the fit's, but giving a turn the credit of being the usual way for a projector to move


def fit_motion(
    points_mm: np.ndarray,
    seen: Readings,
    sigmas_w: np.ndarray,
    min_reach_mm: float = 0,
    shared_w: np.ndarray | None = None,
    steps: int = 3,
) -> ProjectorMotion:
    """Fit the motion under a prior of several times the movement that is seen, and at least `min_reach_mm`.

    Each column of `shared_w` (n, errors) is one sigma of an error that many of the points share.
    """
    calibration, unknowns = seen.calibration, len(_ANY_WAY)
    projector, shared_w = _Projector.of(calibration), np.zeros((len(seen.w), 0)) if shared_w is None else shared_w
    shift_w = float(np.sqrt(np.median(seen.offsets_w(points_mm) ** 2)))
    sigmas_w = np.sqrt(sigmas_w**2 + (_MODEL_SHARE * shift_w) ** 2 + (_MIN_SIGMA_W * calibration.binning) ** 2)
    reach_mm = max(3 * (shift_w + float(np.median(sigmas_w))) * calibration.summary.pixel_mm, min_reach_mm)
    near = np.linalg.norm(points_mm[:, None] - points_mm, axis=2) < _NEIGHBOURHOOD * points_mm[:, 2]
    overlap, amounts = np.minimum(np.sqrt(near.sum(1)), _MAX_OVERLAP), np.zeros(unknowns)
    along_mm = np.minimum(reach_mm * _ALONG_STRIPES, max(reach_mm, _MAX_SLIDE * projector.throw_mm))
    *priors, turn_prior = (
        np.r_[mm, np.ones(shared_w.shape[1])] for mm in (reach_mm * _ANY_WAY, along_mm, reach_mm * _MOSTLY_TURN)
    )
    for _ in range(steps):
        offsets_w, rates = projector.linearise(amounts, points_mm, seen)
        design, shifts_w = np.c_[rates, shared_w], rates @ amounts - offsets_w
        fits = (fit_robustly(design, shifts_w, sigmas_w, prior, overlap) for prior in priors)
        fit = min(fits, key=attrgetter("cost"))
        amounts = fit.solution[:unknowns]
    turn = fit_robustly(design, shifts_w, fit.sigmas, turn_prior, overlap, widen=False)
    scatter_mm, noise_mm = (mad_sigma(w * seen.mm_per_w) for w in (shifts_w - design @ fit.solution, sigmas_w))

    matrix, probes = projector.matrix(amounts), volume_probes(calibration)
    apparent = replace(probes, w=probes.w + probes.offsets_w(transform_points(probes.points_mm, matrix)))
    rates_mm = projector.linearise(amounts, probes.points_mm, apparent)[1] * probes.mm_per_w[:, None]
    return ProjectorMotion(
        calibrated_from_camera=matrix,
        shift_mm=_rms((apparent.points_mm - probes.points_mm)[:, 2]),
        sigma_mm=fit.sigma_of(np.pad(rates_mm, ((0, 0), (0, shared_w.shape[1])))),
        seen_mm=_rms(design @ fit.solution * seen.mm_per_w),
        scatter_mm=float(np.sqrt(max(scatter_mm**2 - noise_mm**2, 0))),
        fit=fit,
        overlap=overlap,
        reach_mm=reach_mm,
        cost=min(fit.cost, turn.cost),
    )


def volume_probes(calibration: Calibration) -> Readings:
    corners_mm = calibration.volume.corners_mm
    points_mm = corners_mm.mean(0) + _PROBED_SHARE * (corners_mm - corners_mm.mean(0))
    rays = points_mm / points_mm[:, 2:]
    return Readings(calibration, rays, calibration.light_rays.w_at(rays, points_mm[:, 2]))


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


@dataclass(frozen=True, eq=False)
class _Projector:
    centre_mm: np.ndarray
    axes: np.ndarray  # (3, 3), in rows: across the stripes, along them, and towards the volume
    throw_mm: float

    @classmethod
    def of(cls, calibration: Calibration) -> "_Projector":
        middle_mm = calibration.volume.corners_mm.mean(0)
        centre_mm, along = calibration.light_rays.projector_mm.astype(float), calibration.light_rays.along_stripes
        forward = unit(middle_mm - centre_mm)
        across = unit(np.cross(along, forward))
        axes = np.array([across, np.cross(forward, across), forward])
        return cls(centre_mm, axes, float(np.linalg.norm(middle_mm - centre_mm)))

    def matrix(self, amounts_mm: np.ndarray) -> np.ndarray:
        zoom = np.diag(1 + amounts_mm[6] / self.throw_mm * np.array([1, 1, 0]))
        matrix = np.eye(4)
        matrix[:3, :3] = self.axes.T @ zoom @ cv2.Rodrigues(amounts_mm[:3] / self.throw_mm)[0] @ self.axes
        matrix[:3, 3] = self.centre_mm - matrix[:3, :3] @ self.centre_mm + amounts_mm[3:6] @ self.axes
        return matrix

    def linearise(self, amounts_mm: np.ndarray, points_mm: np.ndarray, seen: Readings) -> tuple[np.ndarray, ...]:
        """Return the offsets of the moved points from the stripes that were seen, and their Jacobian."""
        step_mm = 1e-5 * self.throw_mm
        trials = amounts_mm + step_mm * np.eye(len(amounts_mm) + 1, len(amounts_mm), -1)
        offsets_w = seen.offsets_w(np.array([transform_points(points_mm, self.matrix(each)) for each in trials]))
        return offsets_w[0], (offsets_w[1:] - offsets_w[0]).T / step_mm
