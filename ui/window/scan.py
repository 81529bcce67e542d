"""The Scan page: one button, the live view, and the viewer."""

from collections.abc import Callable

from nelu3d.scanner.operators import OperatorAction
from nelu3d.scanner.workspace.history import Scan
from nelu3d.ui.viewer.panel import Viewer
from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.controls import Button, Field, Picture, State
from nelu3d.ui.widgets.layout import Column, Element, Row, Scroll
from nelu3d.ui.widgets.parts import card, check, labelled, progress_of, remark
from nelu3d.ui.window.connection import Connection
from nelu3d.ui.window.scans import Scans

from nelu3d.core.progress import Progress


class ScanPage:
    def __init__(self, rig: Connection, scans: Scans, viewer: Viewer, go: Callable[[str], None]) -> None:
        self._rig, self._scans, self._viewer, self._go = rig, scans, viewer, go
        self._typed = {"part": "", "operator": "", "note": ""}
        self._aiming = True

    def enter(self) -> None:
        self._rig.restart_live_view()
        if self._rig.opened and self._rig.idle and self._rig.readiness.can_scan:
            self._rig.devices.start(
                "Placing the part", lambda _: self._rig.scanner.simulate(OperatorAction.PLACE_OBJECT)
            )

    def tick(self) -> None:
        if self._rig.readiness.can_scan:
            self._rig.keep_looking(find_board=False)

    def space(self) -> None:
        if not (self._rig.readiness.can_scan and self._rig.idle):
            return
        scanner, typed = self._rig.scanner, {key: text.strip() for key, text in self._typed.items()}

        def capture(progress: Progress) -> Scan:
            return scanner.capture(typed["part"], typed["operator"], typed["note"], progress)

        def captured(scan: Scan) -> None:
            self._aiming = False
            self._scans.reconstruct(scan)

        self._rig.use("Hold still", capture, captured)

    def _toggle_aiming(self) -> None:
        self._aiming = not self._aiming

    def view(self) -> Element:
        rig = self._rig
        if unready := rig.unready(self._go):
            return unready
        meshed, look = self._scans.chosen_is_shown, rig.look
        viewing = meshed and not self._aiming
        scan = Button("Scan", self.space, theme.ACCENT, rig.idle, theme.Type.FIGURE, height=76)
        queue = [*map(progress_of, rig.devices.jobs), *self._scans.queue()]
        controls = [
            *(labelled(key.capitalize(), Field(key, self._typed)) for key in self._typed),
            self._scans.reach.view(),
            Column([scan, remark("or press the space bar", align=0.5)], gap=4),
            check(State.CAUTION, look.exposure.text, look.exposure.advice) if look and not look.exposure.ok else None,
            Scroll("queue", Column(queue), grow=1) if queue or not (look and viewing) else None,
            Picture(look.picture, grow=1) if look and viewing else None,
            Button("Large live view" if viewing else "Back to the mesh", self._toggle_aiming) if meshed else None,
        ]
        hint = remark(
            "Put the part inside the blue box, which is the calibrated volume. Red is overexposed.", align=0.5
        )
        stage = self._viewer.view() if viewing else card([rig.live_view(), hint], grow=1)
        bracketed = (
            f"This scan was bracketed: one exposure could not hold the part, so {self._scans.exposures} are merged."
        )
        news = card([check(State.GOOD, bracketed)]) if self._scans.exposures > 1 and not self._aiming else None
        return Row([card(controls, gap=10, width=280), Column([news, stage], gap=12, grow=1)], gap=12, grow=1)
