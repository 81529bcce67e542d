"""The steps after the sweep: training, the verdict, and the empty scene."""

from functools import partial

import numpy as np

from nelu3d.scanner.operators import OperatorAction
from nelu3d.ui.presenters import errands
from nelu3d.ui.presenters.checks import PrintSize, judge_calibration, list_corrections, volume_edges_mm
from nelu3d.ui.presenters.viewpoint import Viewpoint
from nelu3d.ui.qt import theme
from nelu3d.ui.qt.inputs import button, primary, progress_of
from nelu3d.ui.qt.labels import caution, check, fact, figure, remark, strong
from nelu3d.ui.qt.layouts import Children, column, either
from nelu3d.ui.qt.painted import Chart, Plot
from nelu3d.ui.qt.theme import State
from nelu3d.ui.viewer.scene import Scene
from nelu3d.ui.window.calibrate.preparing import size_fields
from nelu3d.ui.window.calibrate.step import Step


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
        self._size = PrintSize(self.scanner)
        if not self._trained:
            self._train()

    def _train(self) -> None:
        self.rig.shell.dismiss()
        train = self.guide.session.train
        self.guide.training = self.rig.computing.start("Training", train, lambda _: setattr(self, "_trained", True))

    def _train_again(self) -> None:
        self.rig.use("Saving the size", self._size.save, lambda _: self._train())

    def controls(self) -> Children:
        again = [
            check(State.CAUTION, "Not trained", "The photographs are kept, so training can be run again."),
            remark("If the print and the stage disagreed, measure the board again. That needs no new photographs."),
            *size_fields(self._size),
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
        yield strong("Error of each unseen board, mm")
        yield Chart(Plot(stops, (min(depths_mm), max(depths_mm)), "Depth from the camera, mm"), grow=1)
        yield strong("The calibrated volume, with grey lines to the camera")
        yield scene

    def controls(self) -> Children:
        summary, (near, _, between) = self._summary, np.linalg.norm(np.diff(self._edges_mm, axis=2), axis=(2, 3))
        yield figure("Validation error", f"{summary.repeatability_mm:.3f} mm")
        for item in judge_calibration(summary, self.guide.has_stage):
            yield check(State.of(item.ok, State.CAUTION), item.text, item.advice)
        yield fact("Volume", f"{near[0]:.0f} x {near[1]:.0f} x {between[0]:.0f} mm")
        yield fact("Board tracked to", f"{summary.reprojection_px:.2f} px")
        if corrected := list_corrections(summary):
            yield from (remark("Found, and corrected for"), *(fact(*item) for item in corrected.items()))


class EmptyScene(Step):
    name = "Empty scene"
    title = "Capture the empty scene"
    instruction = f"{OperatorAction.CLEAR_BENCH} Scans will then leave them out."
    simulated = "the board is taken away for you."

    def enter(self) -> None:
        self._parked = not self.guide.has_stage

    def passed(self) -> bool:
        return self.guide.reference is not None

    def _park(self) -> None:
        self.scanner.allow_motion()
        self.rig.use("Parking the stage", self.scanner.park, lambda _: setattr(self, "_parked", True))

    def space(self) -> None:
        if self._parked:
            work = partial(errands.first_empty_scene, self.scanner, self.guide.session, bool(self._card()))
            self.rig.use("Hold still", work, partial(setattr, self.guide, "reference"))

    def _card(self) -> str:
        return OperatorAction.FIX_CARD if self.guide.reference and self.guide.reference.needs_card else ""

    def controls(self) -> Children:
        why = "It moves the board out of the volume. Check that its path is clear."
        parking = [check(State.WAITING, "First park the stage", why), primary("Park the stage", self._park, self.idle)]
        first = [check(State.WAITING, "Take the board away"), primary("Capture the empty scene", self.space, self.idle)]
        captured = check(State.GOOD, "The empty scene is captured")
        again = [captured, caution("A card is needed", self._card), button("Capture it again", self.space, self.idle)]
        return [either(lambda: self._parked, either(self.passed, column(again), column(first)), column(parking), 0)]
