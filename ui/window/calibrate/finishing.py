"""The steps after the sweep: training, the verdict, and the empty scene."""

import numpy as np
from nelu3d.scanner.operators import OperatorAction
from nelu3d.ui.viewer.scene import outline
from nelu3d.ui.viewer.viewpoint import Viewpoint
from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.controls import Button, State, Text
from nelu3d.ui.widgets.layout import Element, Row
from nelu3d.ui.widgets.parts import check, fact, figure, primary, progress_of, remark
from nelu3d.ui.window.calibrate.drawings import ErrorChart
from nelu3d.ui.window.calibrate.preparing import PrintSize
from nelu3d.ui.window.calibrate.step import Step, shown
from nelu3d.ui.window.guidance import corrections, verdict

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.progress import Progress


class Train(Step):
    name = "Train"
    title = "Train"
    instruction = (
        "nelu3d now learns the projector's light at every point of the volume, and then tests itself on stops that it "
        "has not seen. Leave the rig as it is."
    )
    settled = True
    _trained = False

    @property
    def passed(self) -> bool:
        return self._trained

    def enter(self) -> None:
        self._size = PrintSize(self)
        if not self._trained:
            self._train()

    def _train(self) -> None:
        self.rig.shell.dismiss()
        self.guide.training = self.rig.computing.start(
            "Training", self.guide.session.train, lambda _: setattr(self, "_trained", True)
        )

    def _train_again(self) -> None:
        self.rig.use("Saving the size", self._size.save, lambda _: self._train())

    def controls(self) -> list[Element | None]:
        if (job := self.guide.training) and job in self.rig.computing.jobs:
            return [progress_of(job)]
        if self._trained:
            return [check(State.GOOD, "Trained and tested")]
        return [
            check(State.CAUTION, "Not trained", "The sweep is kept, so training can be run again."),
            remark("If the print and the stage disagreed, measure the board again. That needs no new sweep."),
            *self._size.controls(),
            primary("Train again", self._train_again, self._size.check.ok),
        ]


class Verdict(Step):
    name = "Verdict"
    title = "The verdict"
    instruction = "Stops that training had not seen were measured as if they were parts. This is how far off they were."
    settled = True
    _summary: CalibrationSummary

    @property
    def passed(self) -> bool:
        return True

    def enter(self) -> None:
        self._summary = self.guide.session.kept.summary
        corners, scene = np.array(self._summary.volume_corners_mm), self.guide.scene
        near, far = _in_a_ring(corners)
        self._size_mm = np.linalg.norm([near[1] - near[0], near[2] - near[1], far[0] - near[0]], axis=1)
        scene.show_lines(
            "volume", np.concatenate([outline(near), outline(far), np.stack([near, far], axis=1)]), _VOLUME_COLOUR
        )
        scene.show_lines("sight", np.stack([np.zeros((4, 3)), near], axis=1), theme.FAINT)
        scene.look_from(Viewpoint.taking_in(np.vstack([corners, np.zeros(3)]), 2.2, np.array([-1, 0.3, 0.45])))

    def tick(self) -> None:
        pass

    def stage(self) -> list[Element | None]:
        depths_mm = [corner[2] for corner in self._summary.volume_corners_mm]
        stops = tuple(sorted((stop.depth_mm, stop.error_mm) for stop in self._summary.checked_stops))
        return [
            Text("Error of each unseen stop, mm", theme.Type.STRONG),
            ErrorChart(stops, (min(depths_mm), max(depths_mm)), grow=1),
            Row(
                [
                    Text("The calibrated volume", theme.Type.STRONG, grow=1),
                    remark("Grey lines lead to the camera. Drag to turn."),
                ]
            ),
            self.guide.scene.view(),
        ]

    def controls(self) -> list[Element | None]:
        corrected = corrections(self._summary)
        return [
            figure("Validation error", f"{self._summary.repeatability_mm:.3f} mm"),
            *(shown(item, State.CAUTION) for item in verdict(self._summary)),
            fact("Volume", " x ".join(f"{mm:.0f}" for mm in self._size_mm) + " mm"),
            fact("Board tracked to", f"{self._summary.reprojection_px:.2f} px"),
            remark("Found, and corrected for") if corrected else None,
            *(fact(name, size) for name, size in corrected.items()),
        ]


_VOLUME_COLOUR = (90, 165, 255)


def _in_a_ring(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The near and the far corners, clockwise from the top left."""
    x, y, _ = (corners[:4] - corners[:4].mean(axis=0)).T
    order = np.argsort(np.arctan2(y, x))
    return corners[:4][order], corners[4:][order]


class EmptyScene(Step):
    name = "Empty scene"
    title = "Capture the empty scene"
    instruction = f"{OperatorAction.CLEAR_BENCH} Scans will then leave them out."
    simulated = "the board is taken away for you."
    _parked = _captured = False

    @property
    def passed(self) -> bool:
        return self._captured

    def _park(self) -> None:
        self.scanner.allow_motion()
        self.rig.use("Parking the stage", self.scanner.park, lambda _: setattr(self, "_parked", True))

    def space(self) -> None:
        def work(progress: Progress) -> None:
            self.scanner.simulate(OperatorAction.CLEAR_BENCH)
            self.guide.session.capture_empty(progress)

        if self._parked:
            self.rig.use("Hold still", work, lambda _: setattr(self, "_captured", True))

    def controls(self) -> list[Element | None]:
        idle = self.rig.idle
        if not self._parked:
            why = "It moves the board out of the volume. Check that its path is clear."
            return [check(State.WAITING, "First park the stage", why), primary("Park the stage", self._park, idle)]
        parked = check(State.GOOD, "The stage is parked")
        if self._captured:
            return [parked, check(State.GOOD, "The empty scene is captured"), Button("Capture it again", self.space)]
        capture = primary("Capture the empty scene", self.space, idle)
        return [parked, check(State.WAITING, "Now take the board away"), capture]
