"""The first steps: connect, print the board, and aim."""

from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtSvgWidgets import QSvgWidget

from nelu3d.core.board_print import draw_board
from nelu3d.core.progress import Progress
from nelu3d.scanner.operators import OperatorAction
from nelu3d.ui.presenters.checks import PrintSize
from nelu3d.ui.presenters.errands import step_reached
from nelu3d.ui.qt.inputs import button, field
from nelu3d.ui.qt.labels import bar, caption, check, remark, text
from nelu3d.ui.qt.layouts import Children, Swap, bind, column, row
from nelu3d.ui.qt.painted import Picture
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.calibrate.step import Step
from nelu3d.ui.window.page import device_check, live_check


class Connect(Step):
    name = "Connect"
    title = "Connect the rig"
    instruction = "Plug in and switch on the camera, the projector and any stage. Nothing moves until you allow it."
    simulated = "they are all simulated."
    settled = True
    _ticks = 0

    def passed(self) -> bool:
        return bool(self.rig.states) and all(state.connected for state in self.rig.states)

    def enter(self) -> None:
        if self.idle():
            self.rig.refresh()

    def tick(self) -> None:
        """Opening a device can take seconds, so missing ones are tried again only now and then."""
        self._ticks = self._ticks + 1 if self.idle() and not self.passed() else 0
        if self._ticks > 40:
            self.rig.refresh()

    def _resume(self) -> None:
        guide = self.guide
        self.rig.use(
            "Resuming", lambda _: guide.begin(resume=True), lambda _: guide.skip_to(step_reached(guide.session))
        )

    def stage(self) -> Children:
        drawing, sketch = Path(__file__).with_name("rig.svg").read_bytes(), bind(QSvgWidget(), grow=1)
        sketch.load(drawing if self.guide.has_stage else drawing.replace(b'id="stage"', b'display="none"'))
        sketch.renderer().setAspectRatioMode(Qt.AspectRatioMode.KeepAspectRatio)
        return [sketch, caption("Seen from above. The board visits the whole volume in which parts will later stand.")]

    def controls(self) -> Children:
        why = "Resume it if the camera, the projector and the board have not been touched since."
        unfinished = check(State.CAUTION, "A calibration was left unfinished", why)
        resume = button("Resume it", self._resume, lambda: self.passed() and self.idle())
        yield Swap(lambda: self.rig.states, partial(map, device_check))
        yield column([unfinished, resume], visible=lambda: self.rig.readiness.resumable)


def size_fields(size: PrintSize) -> Children:
    fields = [field(f"Measured {key}, mm", size.typed, key, grow=1) for key in size.typed]
    return [text(size.instruction), row(fields), live_check(size.check)]


class PrintBoard(Step):
    name = "Board"
    title = "Print and measure the board"
    instruction = "Print the board at 100% on matt paper, and glue it to something flat and stiff, such as glass."
    simulated = "the board is printed and measured already."
    _pdf: tuple[Path, str] | None = None  # and how to print it

    def passed(self) -> bool:
        return self._size.check().ok

    def enter(self) -> None:
        self._size, self._board = PrintSize(self.scanner), self.scanner.profile.printed_board

    def leave(self) -> None:
        self.rig.use("Saving the size", self._size.save, lambda _: self.guide.turn(1))

    def tick(self) -> None:
        pass

    def _write_pdf(self) -> None:
        def work(_progress: Progress) -> None:
            from nelu3d.scanner.calibrating.board_pdf import write_board_pdf

            path = self.rig.workspace.unused("boards", ".pdf")
            self._pdf = path, write_board_pdf(self._board, path).instructions

        self.rig.use("Writing the PDF", work)

    def stage(self) -> Children:
        width_mm, height_mm = self._board.nominal_span_mm
        yield Picture(np.pad(draw_board(self._board, 1100 / width_mm), 36, constant_values=255), grow=1)
        yield caption(f"You should measure {width_mm:g} mm across and {height_mm:g} mm down.")

    def controls(self) -> Children:
        def saved(pdf: tuple[Path, str]) -> Children:
            yield check(State.GOOD, f"Saved {pdf[0].name}", pdf[1])
            yield button("Open the PDF", partial(self.rig.shell.open_file, pdf[0]))

        write = button("Save the board as a PDF", self._write_pdf, enabled=self.idle, visible=lambda: not self._pdf)
        return [write, Swap(lambda: self._pdf, saved), *size_fields(self._size)]


class Aim(Step):
    name = "Aim and focus"
    title = "Aim, focus and expose"
    instruction = (
        "Stand the board where parts will stand. Aim the camera and the projector at it, focus both, and lock the "
        "lenses: neither may be touched afterwards. The exposure sets itself."
    )
    simulated = "everything is aimed and focused already."

    def passed(self) -> bool:
        look = self.live.look
        return bool(look and look.board.ok and look.exposure.ok and look.focus.ok)

    def enter(self) -> None:
        self.guide.begun = None  # views taken through a lens that is then touched are worthless
        self.live.restart()
        self.simulate(OperatorAction.AIM)

    def leave(self) -> None:
        self.rig.use("Starting", lambda _: self.guide.begin(), lambda _: self.guide.turn(1))

    def _focus(self) -> None:
        self.rig.use("Focusing", self.scanner.focus, lambda _: self.live.restart())

    def controls(self) -> Children:
        live = self.live

        def focus() -> float:
            return live.look.focus_share if live.look else 0

        yield check(State.WAITING, "Waiting for a picture", visible=lambda: not live.look)
        yield live_check(lambda: live.look.board if live.look else None)
        yield live_check(lambda: live.look.exposure if live.look else None, State.BAD)
        yield live_check(lambda: live.look.focus if live.look else None)
        yield row([remark("Focus"), bar(focus, grow=1), remark(lambda: f"{focus():.0%}", width=36)])
        yield button("Focus the camera", self._focus, self.idle, visible=lambda: live.look and live.look.needs_focusing)
        yield button("Reset the focus meter", live.restart)
