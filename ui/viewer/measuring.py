"""The tools that work with the mouse: distance, plane, sphere and crop."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from nelu3d.scanner.inspection.fits import Fit, PlaneFit, SphereFit, distance_mm, fit_plane, fit_sphere
from nelu3d.ui.qt import theme
from nelu3d.ui.qt.binding import Children, Swap
from nelu3d.ui.qt.parts import choice, fact, figure, remark, text
from nelu3d.ui.viewer.colouring import Colouring, residuals
from nelu3d.ui.viewer.model import Shown
from nelu3d.ui.viewer.viewpoint import Pixel, Viewpoint

from nelu3d.core.progress import Progress

if TYPE_CHECKING:
    from nelu3d.scanner.inspection.inspection import Inspection


class Tool:
    def __init__(self, shown: Shown) -> None:
        self.shown = shown

    def take_up(self) -> None:
        """Called when the tool is chosen, and again when the surface changes."""

    def controls(self) -> Children:
        raise NotImplementedError


class TwoPicks(Tool):
    def take_up(self) -> None:
        self.picks: list[np.ndarray] = []
        self.shown.scene.on_click = self._clicked

    def _clicked(self, viewpoint: Viewpoint, pixel: Pixel) -> None:
        self.shown.measure("Picking", lambda inspection, _: inspection.pick(*viewpoint.ray(pixel)), self._picked)

    def _picked(self, point_mm: np.ndarray | None) -> None:
        if point_mm is not None and self.shown.scene.on_click == self._clicked:
            self.picks = [*self.picks, point_mm] if len(self.picks) < 2 else [point_mm]
            self.picks_changed()

    def picks_changed(self) -> None:
        self.shown.scene.picks_mm = self.picks
        self.shown.scene.lines = [(np.array([self.picks]), theme.CAUTION)] if len(self.picks) == 2 else []

    def controls(self) -> Children:
        return [Swap(lambda: (len(self.picks), getattr(self, "_fit", None)), lambda _: self.view())]

    def view(self) -> Children:
        raise NotImplementedError


class Distance(TwoPicks):
    def view(self) -> Children:
        if len(self.picks) < 2:
            return [text("Click the second point." if self.picks else "Click two points on the surface.")]
        apart_mm = np.abs(self.picks[1] - self.picks[0])
        return [
            figure("Between the points", f"{distance_mm(*self.picks):.2f} mm"),
            *(fact(axis, f"{mm:.2f} mm") for axis, mm in zip(("Across", "Down", "In depth"), apart_mm, strict=True)),
            remark("Click again to start a new distance."),
        ]


class Fitting(TwoPicks):
    def __init__(self, shown: Shown, shape: str) -> None:
        super().__init__(shown)
        self._shape = shape
        self._fit_shape: Callable[[np.ndarray], Fit] = fit_plane if shape == "plane" else fit_sphere

    def take_up(self) -> None:
        super().take_up()
        self._fit: Fit | None = None

    def picks_changed(self) -> None:
        self.shown.scene.picks_mm, self._fit = self.picks, None
        self.shown.clear_fit()
        if len(picks := self.picks) < 2:
            return

        def work(inspection: Inspection, _progress: Progress) -> tuple[Fit, Colouring]:
            from nelu3d.scanner.inspection.crop import in_ball

            patch = np.flatnonzero(in_ball(inspection.mesh, picks[0], distance_mm(*picks)))
            fit = self._fit_shape(inspection.mesh.vertices_mm[patch])
            return fit, residuals(inspection.mesh, patch[fit.used], fit.residuals_mm[fit.used], self._shape)

        def done(outcome: tuple[Fit, Colouring]) -> None:
            if self.picks is picks:
                self._fit = outcome[0]
                self.shown.paint(outcome[1], shows_fit=True)

        self.shown.measure(f"Fitting a {self._shape}", work, done)

    def view(self) -> Children:
        thing = "flat face" if self._shape == "plane" else "ball"
        second = f"Now click near the edge of the {thing}. Everything nearer than that is used."
        return (
            _facts(self._fit)
            if self._fit
            else [text(second if len(self.picks) == 1 else f"Click the middle of a {thing}.")]
        )


def _facts(fit: Fit) -> Children:
    form = f"{fit.form_error_mm:.3f} mm"
    facts = []
    if isinstance(fit, SphereFit):
        facts = [figure("Diameter", f"{fit.diameter_mm:.3f} mm"), fact("Form error", form)]
        facts += [fact("Centre", ", ".join(f"{mm:z.2f}" for mm in fit.centre_mm))]
    elif isinstance(fit, PlaneFit):
        tilt_deg = np.degrees(np.arccos(min(abs(fit.normal[2]), 1)))
        facts = [figure("Flatness", form), fact("Tilt to the camera", f"{tilt_deg:.2f}°")]
    return [
        *facts,
        fact("RMS", f"{fit.rms_mm:.3f} mm"),
        fact("Points used", f"{fit.used.sum():,} of {len(fit.used):,}"),
        remark("Form is peak to valley of the best 99.7% of the points used. Click again to start a new fit."),
    ]


class Crop(Tool):
    action = "Keep"

    def take_up(self) -> None:
        self.shown.scene.on_frame = self._framed

    def _framed(self, viewpoint: Viewpoint, corner: Pixel, opposite: Pixel) -> None:
        keep = self.action == "Keep"

        def cropped(inspection: Inspection, _progress: Progress) -> Inspection:
            return inspection.cropped(viewpoint.frames(inspection.mesh.vertices_mm, corner, opposite) == keep)

        self.shown.alter("Cropping", cropped)

    def controls(self) -> Children:
        return [
            text("Drag a frame over the view, to keep or to remove what lies in it."),
            choice(("Keep", "Remove"), lambda: self.action, lambda action: setattr(self, "action", action)),
            remark("Measurements and exports use what is left. The saved scan stays whole, and Undo goes back."),
        ]
