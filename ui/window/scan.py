"""The Scan page: one button, the live view, and the viewer."""

from functools import partial
from typing import Any

from nelu3d.scanner.workspace.history import Scan
from nelu3d.ui.qt.parts import CENTRE, button, card, check, column, progress_of, remark, row, scroll
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.page import Page
from nelu3d.ui.window.scans import Scans
from PySide6.QtWidgets import QWidget


class ScanPage(Page):
    def __init__(self, *shared: Any, scans: Scans) -> None:
        super().__init__(*shared)
        self._scans = scans
        self._aiming = True
        self._bracketed: tuple[Scan | None, int] = None, 1  # the last scan, and its exposures

    @property
    def _viewing(self) -> bool:
        return self._scans.chosen_is_shown and not self._aiming

    def enter(self) -> None:
        self.place_part()
        self._scans.viewer.move_into(self._place)

    def tick(self) -> None:
        if self.rig.readiness.can_scan:
            self.live.keep_looking(find_board=False)

    def space(self) -> None:
        def captured(scan: Scan) -> None:
            self._aiming, self._bracketed = False, (scan, scan.exposures)
            self._scans.reconstruct(scan)

        if self.rig.ready:
            capture = partial(self.rig.scanner.capture, *self.rig.typed_labels().values())
            self.rig.use("Hold still", capture, captured)

    def _toggle_aiming(self) -> None:
        self._aiming = not self._aiming

    def build(self) -> QWidget:
        rig, scans = self.rig, self._scans
        scan = button("Scan", self.space, look="primary figure", minimumHeight=64, enabled=lambda: rig.idle)
        bracketed = check(
            State.GOOD,
            "This scan was bracketed",
            lambda: f"One exposure could not hold the part, so {self._bracketed[1]} are merged.",
            visible=lambda: self._bracketed[0] == scans.chosen and self._bracketed[1] > 1,
        )
        news = [
            progress_of(lambda: [*rig.devices.jobs, *scans.queue()]),
            bracketed,
            self.small_live_view(lambda: self._viewing),
        ]
        controls = [
            *self.label_fields(),
            self.reach_choice(),
            column([scan, remark("or press the space bar", alignment=CENTRE)], gap=2),
            scroll(news, gap=8),
            button(
                lambda: "Large live view" if self._viewing else "Back to the mesh",
                self._toggle_aiming,
                visible=lambda: scans.chosen_is_shown,
            ),
        ]
        self._place = column([], grow=1, visible=lambda: self._viewing)
        aim = self.large_live_view("Put the part inside the blue box", lambda: not self._viewing)
        return self.needing_calibration(row([card(controls, gap=8, width=280), self._place, aim]))
