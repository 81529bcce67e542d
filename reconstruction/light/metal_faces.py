"""A metal part's flat faces and the stripes that they mirror, each improved from the other."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nelu3d.core.vectors import unit
from nelu3d.reconstruction.light.ambient import Bounce
from nelu3d.reconstruction.light.bounce import greyed, source_of
from nelu3d.reconstruction.light.face_search import find_faces
from nelu3d.reconstruction.light.faces import Faces
from nelu3d.reconstruction.light.lit_surface import LitSurface
from nelu3d.reconstruction.light.metal import Metal
from nelu3d.reconstruction.observations.contrast import smooth_mean
from nelu3d.reconstruction.observations.view import View

_SHARE_PX, _MISFIT_PX, _LEAST_SHARE = 2.0, 1.0, 0.05
_MODEL_SIGMA = 0.004
_EXCUSED, _EXCUSED_PER_STRAY = 0.06, 0.35  # of the patterns' amplitude
_LEAST_EXPLAINED, _LEAST_SEEN = 0.55, 0.5  # of the flash, and of the face's own stripes
_TOO_BRIGHT, _OF_TOO_BRIGHT = 1.5, 3.0  # the direct light that a surface's normal implies, over the flash


@dataclass(frozen=True, eq=False)
class MetalFaces:
    metal: Metal
    seen_share: np.ndarray  # of direct light, as the stripes' contrast first showed it
    faces: Faces
    bounce: Bounce
    flat: np.ndarray  # the pixels whose photographs agree with their face

    @classmethod
    def of(cls, metal: Metal, surface: LitSurface, seen_share: np.ndarray) -> "MetalFaces":
        faces = find_faces(surface, seen_share, lambda normals, at: metal.direct_share(surface, normals, at))
        return _traced(metal, seen_share, faces, surface.view, surface.w)

    def retraced(self, view: View, free_w: np.ndarray) -> "MetalFaces":
        return _traced(self.metal, self.seen_share, self.faces, view, free_w)


def _traced(metal: Metal, seen_share: np.ndarray, faces: Faces, view: View, free_w: np.ndarray) -> MetalFaces:
    """The light is traced on the faces, and on `free_w` where there is none."""
    labels, face_w = faces.laid_out(view)
    surface = LitSurface(view, np.where(labels >= 0, face_w, free_w))
    surface.normals[labels >= 0] = unit(faces.planes)[labels[labels >= 0]]  # exact, even beside a crease
    light, unseen = metal.mirrored(surface, labels >= 0)
    source = source_of(light, surface)
    stripes = source.share[..., None] * (source.colour - view.table.mean)

    direct, mirrored = (
        smooth_mean(share.clip(0, 4), surface.present, _MISFIT_PX)
        for share in (metal.direct_share(surface), source.share)
    )
    unexplained = (1 - direct - mirrored).clip(0) ** 2 / direct.clip(_LEAST_SHARE, 1)
    unexplained += _OF_TOO_BRIGHT * (direct - _TOO_BRIGHT).clip(0) * (1 - seen_share)
    bounce = Bounce((greyed(source, surface),), unseen, stripes, metal.roughness, unexplained * surface.present)

    seen = _Comparison.of(surface, surface.present & (labels >= 0), stripes, unseen)
    excused = _EXCUSED + _EXCUSED_PER_STRAY * (1 - direct).clip(0)
    flat = faces.flat_parts(view, seen.misfit > excused**2 * view.table.variances.sum())
    flat &= (direct + mirrored > _LEAST_EXPLAINED) & (seen.share > _LEAST_SEEN * direct - _LEAST_SHARE)
    return MetalFaces(metal, seen_share, faces.moved(view, labels, seen.w, seen.weight * flat), bounce, flat)


class _Comparison(NamedTuple):
    """Of the photographs, less the mirrored stripes, with the stripes that the projector throws on the faces."""

    share: np.ndarray  # of the latter
    misfit: np.ndarray  # the squared colour that is left, beyond the noise
    w: np.ndarray  # one Gauss-Newton step from the face
    weight: np.ndarray

    @classmethod
    def of(cls, surface: LitSurface, on_faces: np.ndarray, stripes: np.ndarray, unseen: np.ndarray) -> "_Comparison":
        observations, grey, (colour, jacobian) = surface.view.observations, surface.view.table.mean, surface.projected
        left, direct = observations.colour - grey - stripes, colour - grey
        agreement, energy, mirrored = (
            smooth_mean(_product(*pair), on_faces, _SHARE_PX)
            for pair in ((left, direct), (direct, direct), (stripes, stripes))
        )
        share = np.clip(agreement / (energy + np.float32(1e-6)), _LEAST_SHARE, 1.1)
        residual, jacobian = left - share[..., None] * direct, share[..., None] * jacobian
        noise = 1 / np.maximum(observations.precision.mean(2), 1)
        misfit = smooth_mean(_product(residual, residual) - len(grey) * noise, on_faces, _MISFIT_PX)
        information = _product(jacobian, jacobian) + np.float32(1e-9)
        step = _product(residual, jacobian) / information
        weight = information / (noise + _MODEL_SIGMA**2 + mirrored + unseen**2)
        return cls(share, misfit, surface.w + step, weight / (1 + step**2 * weight / 4) ** 2)


def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("yxk,yxk->yx", first, second)
