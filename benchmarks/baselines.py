"""The systems that the paper compares itself with."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from benchmarks.projector_model import SUBSTEPS, ProjectorModel, best_columns, colours
from benchmarks.recordings import Images, Studio, fingerprint, images_of, kept_arrays
from benchmarks.trials import Trial
from nelu3d.core.capture import Capture
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.field.colour_table import ColourTable
from nelu3d.reconstruction.field.light_rays import LightRays

DENSE_STOPS = 101
_CHUNK = 1024
_AT_ONCE = 6  # patterns; the virtual projector remembers the light of only so many
_MARGIN_PX, _ROW_STEP_PX = 40, 4


def zncc(capture: Capture, rays: np.ndarray, model: ProjectorModel, codes: np.ndarray) -> np.ndarray:
    """Each masked pixel takes the best column that the volume allows, and is triangulated with it."""
    rays, depth_mm = rays[capture.mask], np.full(capture.mask.shape, np.nan, np.float32)
    near, far = (model.columns(rays * z) for z in model.depths_mm)
    wanted = best_columns(colours(capture, capture.mask), codes, np.sort(np.float32([near, far]).T))
    # The column is nearly linear in 1 / z.
    inverse, rate = 1 / model.depths_mm[0], np.diff(1 / model.depths_mm) / (far - near)
    for _ in range(4):
        inverse = inverse + rate * (wanted - model.columns(rays / np.reshape(inverse, (-1, 1))))
    depth_mm[capture.mask] = 1 / inverse
    return depth_mm


def dense_table(trial: Trial, stops: int = DENSE_STOPS) -> np.ndarray:
    """LookUp3D's calibration, (masked pixels, stops, 1 + k): the board's true depth, then its colour."""
    settings, images, mask = trial.setup.settings, images_of(trial.setup), trial.mask()

    def swept(shown: Images) -> np.ndarray:
        studio, curves = Studio(settings), []
        for position_mm in np.linspace(settings.near_mm, settings.far_mm, stops).tolist():
            studio.stand_board(position_mm)
            curves.append(np.column_stack([studio.everything_mm()[mask], colours(studio.take(shown), mask)]))
        return np.stack(curves, 1, dtype=np.float32)

    def record() -> dict:
        first, *rest = (swept(images[start : start + _AT_ONCE]) for start in range(0, len(images), _AT_ONCE))
        return {"table": np.dstack([first, *(part[..., 1:] for part in rest)])}

    return kept_arrays("dense-table", (fingerprint(trial.setup), trial.scene, stops), record)["table"]


def lookup3d(capture: Capture, table: np.ndarray) -> np.ndarray:
    """Each masked pixel takes the nearest colour on its own curve, interpolated between the stops."""
    seen, found = colours(capture, capture.mask), []
    for first in range(0, len(seen), _CHUNK):
        curves = table[first : first + _CHUNK]
        steps, left = np.diff(curves, axis=1), seen[first : first + _CHUNK, None] - curves[:, :-1, 1:]
        lengths2 = np.einsum("nsk,nsk->ns", steps[..., 1:], steps[..., 1:]) + 1e-12
        along = np.clip(np.einsum("nsk,nsk->ns", left, steps[..., 1:]) / lengths2, 0, 1)
        left -= along[..., None] * steps[..., 1:]
        best = np.arange(len(curves)), np.einsum("nsk,nsk->ns", left, left).argmin(1)
        found.append(curves[..., 0][best] + along[best] * steps[..., 0][best])
    depth_mm = np.full(capture.mask.shape, np.nan, np.float32)
    depth_mm[capture.mask] = np.concatenate(found)
    return depth_mm


@dataclass(frozen=True, eq=False, kw_only=True)
class _Modelled(Calibration):
    modelled: ColourTable

    @cached_property
    def table(self) -> ColourTable:
        return self.modelled


def with_projector_model(learnt: Calibration, model: ProjectorModel, images: Images) -> Calibration:
    """TurboSL's forward model for our solver: the same camera and volume, but light from the explicit projector."""
    height, width = images[0].shape
    pixel_from_texel = np.array([[1, 0, -_MARGIN_PX], [0, _ROW_STEP_PX, -_MARGIN_PX], [0, 0, 1]])
    rows, columns = np.mgrid[: (height + 2 * _MARGIN_PX) // _ROW_STEP_PX, : width + 2 * _MARGIN_PX]
    ideal_from_texel = np.linalg.solve(model.matrix, pixel_from_texel)
    pixels = model.distort(np.dstack([columns, rows, np.ones_like(rows)]) @ ideal_from_texel[:2].T)
    codes, at = model.codes(images), (pixels[..., 0] + 0.5) * SUBSTEPS - 0.5
    values = np.dstack([np.interp(at, np.arange(len(code)), code) for code in codes.T]).astype(np.float32)
    known = ((pixels >= 0) & (pixels <= [width - 1, height - 1])).all(-1)

    texel_from_camera = np.linalg.solve(ideal_from_texel, model.projector_from_camera)
    texel_from_camera /= texel_from_camera[2] @ np.append(learnt.volume.corners_mm.mean(0), 1)
    field_from_camera = np.insert(texel_from_camera, 2, learnt.light_rays.field_from_camera[2], 0)
    light_rays = LightRays(field_from_camera, learnt.light_rays.w_range)
    parts = {field.name: getattr(learnt, field.name) for field in fields(learnt)}
    parts |= {"known": known, "light_rays": light_rays}
    return _Modelled(**parts, modelled=ColourTable(np.stack([values, values]), known, light_rays))
