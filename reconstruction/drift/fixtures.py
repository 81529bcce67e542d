"""Relighting what stands in the volume of the empty scene. Fixtures are too small and curved to be warped."""

from dataclasses import replace

import numpy as np
import scipy

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.drift.relighting import black_of
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.meshing.measuring import measure
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.stereo.fast_solve import fast_solve

_RIM = 1.5  # binned pixels that the solver leaves out along an edge


def with_fixtures_relit(warped: Capture, empty: Capture, calibration: Calibration, moved: Calibration) -> Capture:
    """`warped` is right for the backdrop. Where `empty` shows a surface in the volume, the field relights it."""
    try:
        found = measure(*fast_solve(Scene.of(empty, calibration), Progress()))
    except Refusal:  # there is none
        return warped
    gaps, nearest = scipy.ndimage.distance_transform_edt(np.isnan(found.depth_mm), return_indices=True)
    rows, columns = np.nonzero(gaps <= _RIM * calibration.binning)
    depth_mm = found.depth_mm[tuple(nearest[:, rows, columns])]
    at = rows + found.window[0].start, columns + found.window[1].start
    rays = calibration.camera.rays[at]
    (then, _, known), (now, _, still_known) = (
        each.table.sample(each.light_rays.lines(rays), each.light_rays.w_at(rays, depth_mm).astype(np.float32))
        for each in (calibration, moved)
    )
    change = ((now - then) * (known & still_known)[:, None]).reshape(len(rays), len(empty.patterns), -1)

    def relit(target: Capture, source: Capture) -> Capture:
        span = np.atleast_3d(source.white - black_of(source))[at]
        patterns = tuple(pattern.copy() for pattern in target.patterns)
        for index, (pattern, before) in enumerate(zip(patterns, source.patterns, strict=True)):
            counts = np.atleast_3d(before)[at] + span * change[:, index]
            np.atleast_3d(pattern)[at] = np.clip(counts + 0.5, 0, np.iinfo(pattern.dtype).max)
        return replace(target, patterns=patterns, brackets=tuple(map(relit, target.brackets, source.brackets)))

    return relit(warped, calibration.response.linearise(empty))
