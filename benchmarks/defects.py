"""How much of each small defect's depth comes out: with the optimisation on and off, and by phase shifting."""

from dataclasses import dataclass, replace
from functools import partial
from unittest.mock import patch

import numpy as np
from matplotlib.figure import Figure

from benchmarks.page import Page, cell, table
from benchmarks.projector_model import colours
from benchmarks.recordings import THOROUGH, Setup, Studio, calibration_of, truth_of
from benchmarks.running import Scorer
from benchmarks.scoring import compare
from benchmarks.systems import Surface
from benchmarks.trials import Trial
from nelu3d.drivers.virtual.coupon import DEFECTS, coupon, to_coupon
from nelu3d.drivers.virtual.optics import ProjectorLens, true_camera
from nelu3d.drivers.virtual.scenes import STILL
from nelu3d.drivers.virtual.shapes import BENCH
from nelu3d.profiles.virtual import VirtualSettings
from nelu3d.reconstruction.pipeline import reconstruct

WIDTH = 1280
_MATERIALS = {"Plaster": "coupon", "Metal": "metal-coupon"}
_STEPS = 20  # as many as a thorough scan has fine waves
_MIN_COVERED = 0.8


@dataclass(frozen=True, eq=False)
class Drawing:
    """The coupon without its defects."""

    depth_mm: np.ndarray
    local_mm: np.ndarray  # (3, height, width), its points in the coupon's frame

    @classmethod
    def of(cls, settings: VirtualSettings) -> "Drawing":
        with patch.dict(STILL, flawless=replace(STILL["coupon"], distance=partial(coupon, flawed=False))):
            studio = Studio(settings)
            studio.place("flawless")
            depth_mm = studio.truth().depth_mm
        points = (studio.camera_model.rays * depth_mm[..., None]).reshape(-1, 3).T
        return cls(depth_mm, to_coupon(BENCH.local(points)).reshape(3, *depth_mm.shape))

    def kept(self, depth_mm: np.ndarray, true_mm: np.ndarray) -> dict[str, float]:
        """The share of each defect's depth, by least squares beside a plane. NaN if its middle is a hole."""
        shares, measured = {}, np.isfinite(depth_mm + true_mm)
        for name, defect in DEFECTS.items():
            reach = defect.reach(self.local_mm)
            near = (reach < 3) & measured
            terms = np.column_stack([(true_mm - self.depth_mm)[near], *self.local_mm[:2, near], np.ones(near.sum())])
            covered = measured[reach < 1].mean() >= _MIN_COVERED
            shares[name] = np.linalg.lstsq(terms, (depth_mm - self.depth_mm)[near])[0][0] if covered else np.nan
        return shares


def phase_shifting(trial: Trial) -> np.ndarray:
    """Pixel by pixel, at the finest period of a thorough scan. It gets the true projector and the true period count."""
    setup = replace(trial.setup, patterns=f"steps-{_STEPS}")
    capture, truth = replace(trial, setup=setup).capture(), truth_of(setup, trial.scene)
    at, lens, period_px = truth.measurable, ProjectorLens(setup.settings), setup.finest_period_px
    rays, true_mm = true_camera(setup.settings).rays[at].T, truth.depth_mm[at]
    here, further = (lens.beam(rays * (true_mm + step_mm), 0 * true_mm).pixels[0] for step_mm in (0, 1))
    phasor = -colours(capture, at) @ np.exp(-2j * np.pi * np.arange(_STEPS) / _STEPS)
    off_px = np.angle(phasor * np.exp(-2j * np.pi * here / period_px)) * period_px / (2 * np.pi)
    depth_mm = np.full(at.shape, np.nan, np.float32)
    depth_mm[at] = true_mm + off_px / (further - here)
    return depth_mm


def _row(trial: Trial, method: str | None, drawing: Drawing) -> list[str]:
    truth = truth_of(trial.setup, trial.scene)
    if method:
        result = reconstruct(trial.capture(), calibration_of(trial.setup), method, device="cpu")
        depth_mm = result.depth_mm
    else:
        depth_mm = phase_shifting(trial)
    score, shares = compare(Surface(depth_mm), trial), drawing.kept(depth_mm, truth.depth_mm).values()
    measured = np.isfinite(score.error_mm)
    within = f"{(score.error_mm < 2 * result.sigma_mm)[measured].mean():.0%}" if method else ""
    kept = ["hole" if np.isnan(share) else f"{share:.0%}" for share in shares]
    return [*kept, f"{np.median(score.error_mm[measured]):.4f}", cell(score), within]


def _draw(trial: Trial, drawing: Drawing) -> Figure:
    """The photograph beside the scan's distance from the drawing, in depth."""
    capture = trial.capture()
    depth_mm = reconstruct(capture, calibration_of(trial.setup), device="cpu").depth_mm
    window = tuple(slice(at.min() - 6, at.max() + 6) for at in np.nonzero(capture.mask))
    figure = Figure((10, 4.3), 100, layout="constrained")
    photograph, found = figure.subplots(1, 2)
    photograph.imshow(capture.white[window] ** (1 / 2.2), cmap="gray")
    image = found.imshow((drawing.depth_mm - depth_mm)[window], cmap="RdBu_r", vmin=-0.1, vmax=0.1)
    for name, defect in DEFECTS.items():
        row, column = np.unravel_index(np.nanargmin(defect.reach(drawing.local_mm)[window]), image.get_size())
        found.text(
            column, row - 14 - 9 * defect.sigmas_mm[1], f"{name}, {abs(defect.depth_mm)} mm", size=8, ha="center"
        )
    for axes, title in ((photograph, "What the camera sees"), (found, "A thorough scan against the drawing")):
        axes.set(xticks=[], yticks=[], frame_on=False, title=title)
    figure.colorbar(image, ax=found, shrink=0.8, extend="both", label="Raised, mm")
    return figure


def defects(scorer: Scorer, page: Page, width: int) -> str:
    thorough, quick = (Setup("dlp", patterns, WIDTH, stops=6) for patterns in (THOROUGH, "waves-3"))
    systems = {
        "thorough": (thorough, "sdf"),
        "thorough, not optimised": (thorough, "refined"),
        "quick": (quick, "sdf"),
        "quick, not optimised": (quick, "refined"),
        "phase shifting": (thorough, None),
    }
    drawing = Drawing.of(thorough.settings)
    rows = [
        [f"{material}, {name}", *_row(Trial(setup, scene), method, drawing)]
        for material, scene in _MATERIALS.items()
        for name, (setup, method) in systems.items()
    ]
    picture = page.picture("defects", _draw(Trial(thorough, "coupon"), drawing), "Six defects in a plaster coupon")
    header = "Depth kept", *DEFECTS, "Median error, mm", "Mean error, mm", "Within two sigmas"
    return f"{table(header, rows)}\n\n{picture}"
