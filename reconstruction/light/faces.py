"""The flat faces of a part, as planes that each claim some of the binned pixels.

A level is -1 / z, scaled so that it changes about as w does on pixels binned by two. A plane's is linear in the ray.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nelu3d.reconstruction.observations.view import View

_LEAST_FITTED_PX = 75
_MOST_BEND = 2.0  # of w for each pixel of binning; faces that meet more sharply have a jump between them
_EDGE, _EDGE_NOISE = 0.025, 0.5  # in the logarithm of the flash for each pixel, and of its noise
_BOX, _GAP = np.ones((3, 3), np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))


@dataclass(frozen=True, eq=False)
class Faces:
    planes: np.ndarray  # (n, 3), each of which gives the level as its product with a ray
    claims: np.ndarray  # (n, height, width); in a corner two faces overlap, and the nearer one is seen
    level_mm: float  # level = -level_mm / z

    def laid_out(self, view: View) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's face or -1, and its w or NaN. The view may be a whole number of times finer than the claims."""
        rays = view.rays
        labels, nearest = np.full(rays.shape[:2], -1), np.full(rays.shape[:2], np.inf)
        for label, (plane, claim) in enumerate(zip(self.planes, self.claims, strict=True)):
            at = np.nonzero(cv2.resize(claim.view(np.uint8), labels.shape[::-1], interpolation=cv2.INTER_NEAREST))
            level = rays[at] @ plane
            labels[at], nearest[at] = np.where(level < nearest[at], label, labels[at]), np.minimum(level, nearest[at])
        depth_mm = np.where(labels >= 0, -self.level_mm / nearest, np.nan).astype(np.float32)
        return labels, view.table.light_rays.w_at(rays, depth_mm)

    def moved(self, view: View, labels: np.ndarray, w: np.ndarray, weight: np.ndarray) -> "Faces":
        """With each plane fitted to that w."""
        planes, rays, depth_mm = self.planes.copy(), view.rays, view.table.light_rays.depth_mm(view.rays, w)
        for label in range(len(planes)):
            if np.count_nonzero(own := (labels == label) & (weight > 0)) > _LEAST_FITTED_PX:
                planes[label] = fit_plane(rays[own], -self.level_mm / depth_mm[own].astype(float), weight[own])[0]
        return replace(self, planes=planes)

    def flat_parts(self, view: View, misfits: np.ndarray | bool = False) -> np.ndarray:
        """The faces, less their rims and whatever those misfits or the flash's edges enclose."""
        labels, w = self.laid_out(view)
        meeting = cv2.morphologyEx(labels.astype(np.float32), cv2.MORPH_GRADIENT, _BOX) > 0
        jumps = meeting & ~(np.abs(cv2.Laplacian(w, -1)) < _MOST_BEND * view.binning)
        features = (flash_edges(view) | misfits) & (cv2.dilate(meeting.view(np.uint8), _BOX) == 0)  # a crease is none
        enclosed = cv2.morphologyEx(features.view(np.uint8), cv2.MORPH_CLOSE, _GAP) > 0
        return (cv2.erode((labels >= 0).view(np.uint8), _BOX) > 0) & ~jumps & ~enclosed


def flash_edges(view: View) -> np.ndarray:
    """Where the flash photograph gives away a hole, a step or a crease."""
    observations = view.observations
    flash = cv2.GaussianBlur(np.log(np.maximum(observations.signal, 1)), (0, 0), 0.7)
    least = _EDGE + _EDGE_NOISE / np.maximum(observations.signal_to_noise, 1)
    slopes = [cv2.Sobel(flash, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1))]
    # A glow has an even slope, which is taken off.
    steep = (
        (slope - cv2.blur(slope, (9, 9))).clip(np.minimum(slope, 0), np.maximum(slope, 0)) / least for slope in slopes
    )
    return cv2.Canny(*(np.int16(100 * slope.clip(-300, 300)) for slope in steep), 70, 130, L2gradient=True) > 0


def fit_plane(rays: np.ndarray, level: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best plane, and what the best curved surface would add to it at each ray."""
    x, y = (rays[:, :2] - rays[:, :2].mean(0)).T
    terms, root = np.c_[rays, x * x, x * y, y * y].astype(float), np.sqrt(weight)
    flat, curved = (np.linalg.lstsq(terms[:, :n] * root[:, None], level * root, rcond=None)[0] for n in (3, 6))
    return flat, terms @ curved - rays @ flat
