"""Weighing each point of a flat face against the face's plane.

A point that is lit mostly by other faces says little of its own depth, while the whole face says much of its plane.
"""

from dataclasses import replace

import cv2
import numpy as np

from nelu3d.core.images import binned
from nelu3d.reconstruction.light.face_search import find_faces
from nelu3d.reconstruction.light.faces import Faces
from nelu3d.reconstruction.light.lit_surface import LitSurface
from nelu3d.reconstruction.meshing.uncertainty import Uncertainty
from nelu3d.reconstruction.observations.contrast import smooth_mean
from nelu3d.reconstruction.observations.view import View, enlarge
from nelu3d.reconstruction.refinement.gauss_newton import Estimate

# Lengths are for each pixel of binning.
_FLATNESS = 0.03  # in w, by which a face that looks flat may leave its plane
_DENT_PX, _DENT_SIGMAS, _LEAST_SCATTER = 2.0, 2.0, 0.55
_OF_THE_PLANE, _PLANE_PX = 0.3, 5.0  # a plane's own error, as a share of that of its points within so many pixels
_OF_THE_GAP, _MOST_GAP, _SURE = 0.8, 2.0, 0.075


def faces_of(estimate: Estimate, view: View) -> tuple[Faces, np.ndarray]:
    """Of a surface whose stray light has been corrected: the faces on that binned view, and their flat parts."""
    surface = LitSurface(view, binned(estimate.w, view.binning))
    direct_share = (1 - binned(estimate.ambient.bounced, view.binning)).clip(0, 1)
    faces = find_faces(surface, direct_share, lambda _, at: direct_share[at])
    variance = binned(Uncertainty.of(estimate, 0).total ** 2, view.binning)
    flat = faces.flat_parts(view) & surface.present
    for _ in range(2):
        labels, face_w = faces.laid_out(view)
        faces = faces.moved(view, labels, surface.w, flat / (variance + (face_w - surface.w) ** 2 + np.float32(1e-4)))
    return faces, flat


def held_to_faces(estimate: Estimate, faces: Faces, flat: np.ndarray) -> Estimate:
    """`flat` marks the binned pixels that are on their face as far as the photographs can tell."""
    view, binning = estimate.view, len(estimate.w) // len(flat)
    face_w, uncertainty = faces.laid_out(view)[1], Uncertainty.of(estimate, 0)
    slopes = cv2.merge([cv2.Sobel(face_w, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1))])
    slopes = np.where(np.isfinite(slopes), slopes, estimate.gradient)
    gap, variance = face_w + (slopes * view.shift_px).sum(2) - estimate.w, uncertainty.noise**2 + uncertainty.light**2
    flat = enlarge(flat.view(np.uint8), binning, cv2.INTER_NEAREST).view(np.bool_) & np.isfinite(gap + variance)
    if not flat.any():
        return estimate
    gap, variance = np.nan_to_num(gap), np.nan_to_num(variance) + np.float32(1e-9)

    # A face is as uneven as its points show beyond their usual scatter, so a dent that can be seen is kept.
    departure = smooth_mean(gap, flat, _DENT_PX * binning)
    scatter = variance * np.clip(np.median(np.abs(departure / np.sqrt(variance))[flat]) / 0.67, _LEAST_SCATTER, 1) ** 2
    uneven = (_FLATNESS * binning) ** 2 + (departure**2 - _DENT_SIGMAS**2 * scatter).clip(0)
    held = flat * scatter / (scatter + uneven)

    # Where the photographs bear out neither the face nor the point, the gap between the two is the doubt.
    doubt = cv2.GaussianBlur(np.minimum(gap**2, (_MOST_GAP * binning) ** 2) * ~flat, (0, 0), binning)
    doubt *= _OF_THE_GAP**2 * variance / (variance + (_SURE * binning) ** 2)
    return replace(
        estimate,
        ambient=replace(estimate.ambient, stray_sigma=np.sqrt(estimate.ambient.stray_sigma**2 + doubt)),
        w=estimate.w + held * gap,
        gradient=estimate.gradient + held[..., None] * (slopes - estimate.gradient),
        held=held,
        plane_variance=_OF_THE_PLANE**2 * smooth_mean(np.minimum(variance, binning**2 / 4), flat, _PLANE_PX * binning),
    )
