"""The steps after the sweep: training, the verdict, and the empty scene."""

import numpy as np
from nelu3d.scanner.guidance.checks import corrections, verdict, volume_edges_mm
from nelu3d.scanner.operators import OperatorAction
from nelu3d.ui.qt import theme
from nelu3d.ui.qt.binding import Children
from nelu3d.ui.qt.painted import Chart, Plot
from nelu3d.ui.qt.parts import RIGHT, button, check, column, fact, figure, primary, progress_of, remark, row, strong
from nelu3d.ui.qt.theme import State
from nelu3d.ui.viewer.scene import Scene
from nelu3d.ui.viewer.viewpoint import Viewpoint
from nelu3d.ui.window.calibrate.preparing import PrintSize
from nelu3d.ui.window.calibrate.step import Step

from nelu3d.core.progress import Progress


class Train(Step):
    name = "Train"
    title = "Train"
    instruction = (
        "nelu3d now learns the projector's light at every point of the volume, and then tests itself on boards that it "
        "has not seen. Leave the rig as it is."
    )
    _trained = False

    def tick(self) -> None:
        """With no stage, a fit that was refused may be helped by more poses."""
        self.settled = self.guide.has_stage or self._trained
        super().tick()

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

    def controls(self) -> Children:
        again = [
            check(State.CAUTION, "Not trained", "The photographs are kept, so training can be run again."),
            remark("If the scale was in doubt, measure the board again. That needs no new photographs."),
            *self._size.controls(),
            primary("Train again", self._train_again, enabled=lambda: self._size.check().ok),
        ]
        yield progress_of(lambda: [self.rig.computing.running(self.guide.training)])
        yield check(State.GOOD, "Trained and tested", visible=self.passed)
        yield column(again, visible=lambda: not (self._trained or self.guide.busy))


class Verdict(Step):
    name = "Verdict"
    title = "The verdict"
    instruction = "Boards that training had not seen were measured as if they were parts. These are the errors."
    settled = True

    def enter(self) -> None:
        self._summary = self.guide.session.kept.summary
        self._edges_mm = volume_edges_mm(self._summary)

    def tick(self) -> None:
        pass

    def stage(self) -> Children:
        edges_mm, scene = self._edges_mm, Scene(self.rig.shell)
        scene.lines = [(edges_mm, "#5aa5ff"), (edges_mm[2, :, :1] * [[0], [1]], theme.FAINT)]
        scene.move_to(Viewpoint.taking_in(np.vstack([edges_mm.reshape(-1, 3), np.zeros(3)]), 2.2, (-1, 0.3, 0.45)))
        stops = [(stop.depth_mm, stop.error_mm, theme.GOOD) for stop in self._summary.checked_stops]
        depths_mm = [*edges_mm[..., 2].flat, *(stop[0] for stop in stops)]
        return [
            strong("Error of each unseen board, mm"),
            Chart(Plot(stops, (min(depths_mm), max(depths_mm)), "Depth from the camera, mm"), grow=1),
            row(
                [
                    strong("The calibrated volume", grow=1),
                    remark("Grey lines lead to the camera. Drag to turn.", alignment=RIGHT, grow=1),
                ]
            ),
            scene,
        ]

    def controls(self) -> Children:
        corrected, (near, _, between) = (
            corrections(self._summary),
            np.linalg.norm(np.diff(self._edges_mm, axis=2), axis=(2, 3)),
        )
        return [
            figure("Validation error", f"{self._summary.repeatability_mm:.3f} mm"),
            *(
                check(State.of(item.ok, State.CAUTION), item.text, item.advice)
                for item in verdict(self._summary, self.guide.has_stage)
            ),
            fact("Volume", f"{near[0]:.0f} x {near[1]:.0f} x {between[0]:.0f} mm"),
            fact("Board tracked to", f"{self._summary.reprojection_px:.2f} px"),
            remark("Found, and corrected for") if corrected else None,
            *(fact(name, size) for name, size in corrected.items()),
        ]


class EmptyScene(Step):
    name = "Empty scene"
    title = "Capture the empty scene"
    instruction = f"{OperatorAction.CLEAR_BENCH} Scans will then leave them out."
    simulated = "the board is taken away for you."
    _captured = False

    def enter(self) -> None:
        self._parked = not self.guide.has_stage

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

    def controls(self) -> Children:
        why = "It moves the board out of the volume. Check that its path is clear."
        parking = [
            check(State.WAITING, "First park the stage", why),
            primary("Park the stage", self._park, enabled=self.idle),
        ]
        capturing = [
            check(
                lambda: State.of(self._captured),
                lambda: "The empty scene is captured" if self._captured else "Now take the board away",
            ),
            primary("Capture the empty scene", self.space, enabled=self.idle, visible=lambda: not self._captured),
            button("Capture it again", self.space, enabled=self.idle, visible=self.passed),
        ]
        return [column(parking, visible=lambda: not self._parked), column(capturing, visible=lambda: self._parked)]
