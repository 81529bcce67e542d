"""A rough surface is solved here many times a second, to show while a part is being placed. It is never saved."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.compute.numerics import refusing_breakdown
from nelu3d.reconstruction.drift.following import check_drift
from nelu3d.reconstruction.drift.verdict import Drift
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.image_formation.depth_map import estimate_normals
from nelu3d.reconstruction.image_formation.estimate import Estimate
from nelu3d.reconstruction.image_formation.linearisation import continue_surfaces
from nelu3d.reconstruction.meshing.measuring import VOLUME_MARGIN
from nelu3d.reconstruction.observations.contrast import find_shadows
from nelu3d.reconstruction.observations.neighbourhoods import dilate, erode, local_mean
from nelu3d.reconstruction.observations.noise import Noise
from nelu3d.reconstruction.observations.normalised import WHOLE, Window
from nelu3d.reconstruction.observations.scene import Scene, magnify, within
from nelu3d.reconstruction.observations.status import PixelStatus, mark_dropped
from nelu3d.reconstruction.observations.view import enlarge
from nelu3d.reconstruction.sequence.live_marks import LiveSurface, Mark, fill_between, mark_searched, mark_unsearched
from nelu3d.reconstruction.sequence.warm_start import cross_check
from nelu3d.reconstruction.settings import ScreeningSettings, Settings
from nelu3d.reconstruction.stereo.fast_solve import crop_to_measured, minimise_alternately, screen_search
from nelu3d.reconstruction.stereo.matching import match
from nelu3d.reconstruction.stereo.screening import SURE_UNIQUENESS, measure_misfit
from nelu3d.reconstruction.stereo.smoothing import gauss_newton_step

_SIDE_PX, _SEARCHED_SIDE_PX = 600, 190  # roughly, of the surface's maps and of the image that is searched
_PIXELS_PER_PERIOD = 4  # that the search needs, of the finest stripes
_RIM = 8  # searched pixels by which a part may reach past those that matched
_SHADOW_RIM = 3  # searched pixels by which a shadow may reach past the light that the part was seen to catch
_ROUGH_MODEL_SIGMA, _MODEL_SIGMA = 0.025, 0.006  # of a colour, since no bounced light is traced
_LENIENT = Settings(screening=ScreeningSettings(model_sigma=0.02))  # for the same reason
_MATCHED = Mark.surface, Mark.too_near, Mark.too_far


class LiveSolver:
    def __init__(self, calibration: Calibration, empty: Capture | None) -> None:
        self._calibration, self._empty = calibration.without_finer, empty and empty.without_finer()
        side_px = math.sqrt(calibration.camera.width * calibration.camera.height)
        coarsest = max(
            min(side_px / _SEARCHED_SIDE_PX + 0.5, self._calibration.finest_period_px / _PIXELS_PER_PERIOD), 1
        )
        self._binning = int(min(max(round(side_px / _SIDE_PX), 1), coarsest))
        self._step = int(coarsest / self._binning)  # pixels of the maps along each side of a searched one
        self._drift: Drift | None = None
        self._noise: dict[float | None, Noise] = {}  # by the gain
        self._last: LiveSurface | None = None
        self._background_texels: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # by the binning

    @refusing_breakdown("Finding the live surface")
    def solve(self, capture: Capture, moving: np.ndarray | None = None) -> LiveSurface:
        """Solve a quick capture, starting from the last. `moving`, of any size, marks what changed during it.

        It refuses a capture that shows only the empty scene, or a drift that cannot be corrected.
        """
        last, self._last = self._last, None
        capture = replace(capture.without_finer(), empty=self._empty)
        finest = max(self._calibration.binning // self._binning, 1)
        found = self._solve(capture, moving, last, self._step)
        # Some patterns, such as a film's spiral, are told from their next turn only by as fine a search as a scan's.
        if moving is None and self._step > finest and found.share(Mark.unmatched) > found.share(*_MATCHED):
            finer = self._solve(capture, moving, last, finest)
            if finer.share(*_MATCHED) > 2 * found.share(*_MATCHED) + found.share(Mark.unmatched) / 4:
                found, self._step = finer, finest
        self._last = found
        return found

    def _solve(self, capture: Capture, moving: np.ndarray | None, last: LiveSurface | None, step: int) -> LiveSurface:
        scene = self._prepare(capture, step, still=moving is None)
        marks = mark_unsearched(scene)
        if moving is not None:
            moved = cv2.resize(np.float32(moving), marks.shape[::-1], interpolation=cv2.INTER_AREA) > 0
            marks[fill_between(moved) | (marks == Mark.too_dark)] = Mark.moving  # its shadow cannot be told
        window, view = scene.to_search()
        so_far = mark_dropped(scene.status[window], marks[window] == Mark.moving, PixelStatus.masked)
        shadow = find_shadows(view, so_far == PixelStatus.measured)
        so_far = mark_dropped(so_far, shadow, PixelStatus.too_dark)
        marks[window][shadow] = Mark.too_dark
        last_mm = np.full(marks.shape, np.nan, np.float32)
        if last:
            last_mm = cv2.resize(last.depth_mm, marks.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        lit, last_w = so_far == PixelStatus.measured, view.table.light_rays.w_at(view.rays, last_mm[window])
        w, uniqueness, _ = cross_check(scene, view, lit, last_w)
        rough = minimise_alternately(scene, view, w, uniqueness > SURE_UNIQUENESS, Progress(), (_ROUGH_MODEL_SIGMA,))
        status = screen_search(scene, rough, uniqueness, so_far)
        mark_searched(scene, rough, status, lit, marks[window])
        matched = lit & np.isin(status, (PixelStatus.measured, PixelStatus.outside_the_volume))
        self._unmark_shadows(scene, rough, lit & dilate(erode(matched, 1), _RIM), marks)

        marks = enlarge(marks, step, cv2.INTER_NEAREST)
        depth_mm, normals = np.full(marks.shape, np.nan, np.float32), np.zeros((*marks.shape, 3), np.float32)
        if (status == PixelStatus.measured).any():
            part, fine_mm, fine_normals = self._refine(scene, window, rough, status)
            kept = np.isfinite(fine_mm) & (marks[part] != Mark.moving)
            depth_mm[part], normals[part] = np.where(kept, fine_mm, np.nan), fine_normals
            marks[part][kept] = Mark.surface
        return LiveSurface(depth_mm, normals, marks, self._binning)

    def _prepare(self, capture: Capture, step: int, still: bool) -> Scene:
        """Check the drift once, and measure the noise once for each gain."""
        if still and not self._drift:
            self._drift = check_drift(capture, self._calibration)
            self._calibration = self._drift.corrected(self._calibration)
        capture, gain_db = self._drift.relit(capture) if self._drift else capture, capture.info.gain_db
        scene = Scene.of(capture, self._calibration, False, _LENIENT, step * self._binning, self._noise.get(gain_db))
        self._noise[gain_db] = scene.noise
        return scene

    def _unmark_shadows(self, scene: Scene, rough: Estimate, on_part: np.ndarray, marks: np.ndarray) -> None:
        """The background is dark where the part has caught its light, and that is no fault of the part."""
        if not scene.capture.empty:
            return
        if scene.binning not in self._background_texels:
            before = replace(scene, capture=scene.capture.empty).view_of_pixels(WHOLE, scene.binning)
            lit = before.observations.signal_to_noise > scene.settings.observations.least_signal_to_noise
            self._background_texels[scene.binning] = before.texels(match(before, lit, scene.settings.search)[0])
        sides = np.linalg.norm(rough.view.texel_steps, axis=1)  # of a searched pixel, along u and v
        shape = (rough.view.table.known.shape[::-1] / sides).astype(int) + 1

        def cells(texels: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
            places = (np.nan_to_num(np.stack(texels, -1)) / sides).clip(0, shape - 1).astype(int)
            return places[..., 0], places[..., 1]

        caught = np.zeros(shape, bool)
        caught[cells([part[on_part & np.isfinite(part)] for part in rough.view.texels(rough.w)])] = True
        shadow = dilate(caught, _SHADOW_RIM)[cells(self._background_texels[scene.binning])]
        dark = marks == Mark.too_dark
        marks[dark & ~dilate(erode(dark & ~shadow, 1), 1)] = Mark.background

    def _refine(
        self, scene: Scene, window: Window, rough: Estimate, status: np.ndarray
    ) -> tuple[Window, np.ndarray, np.ndarray]:
        """Return a window on the surface's maps, with the depths and normals there."""
        (part, w, gradient), step = crop_to_measured(rough, status), scene.binning // self._binning
        view, ambient = scene.view(within(window, part), self._binning), rough.ambient.enlarged(part, step)
        w = continue_surfaces(view, w, gradient, ambient)
        w[view.observations.signal_to_noise < scene.settings.observations.least_pixel_signal_to_noise] = np.nan
        surface, screening = gauss_newton_step(view, w, ambient, _MODEL_SIGMA, sizes=2), scene.settings.screening
        depth_mm, misfit = surface.depth_mm(), measure_misfit(surface, screening)
        kept = np.isfinite(misfit) & scene.volume.contains(view.rays, depth_mm, VOLUME_MARGIN)
        kept &= local_mean(np.minimum(misfit, 4 * screening.worst_misfit), kept, 3) < screening.worst_misfit
        normals = estimate_normals(depth_mm, view.rays, view.pixel_angle)
        kept = erode(kept & np.isfinite(normals[..., 0]), 1)  # a pixel on a rim mixes two surfaces
        return magnify(within(window, part), step), np.where(kept, depth_mm, np.nan), np.nan_to_num(normals)
