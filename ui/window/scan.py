"""The Scan page: one button, the live view, and the viewer."""

from functools import partial

from PySide6.QtWidgets import QWidget

from nelu3d.scanner.workspace.history import Scan
from nelu3d.ui.presenters.checks import Check
from nelu3d.ui.qt.inputs import button, progress_of
from nelu3d.ui.qt.labels import caption
from nelu3d.ui.qt.layouts import bind, column, either, row, scroll, sidebar
from nelu3d.ui.window.page import Page, live_check

_OTHER_VIEW = "Large live view", "Back to the mesh"


class ScanPage(Page):
    _aiming = True
    _bracketed: tuple[Scan | None, int] = None, 1  # the last scan, and its exposures

    def _viewing(self) -> bool:
        return self.scans.chosen_is_shown and not self._aiming

    def enter(self) -> None:
        self.place_part()
        self.scans.viewer.move_into(self._place)

    def space(self) -> None:
        def captured(scan: Scan) -> None:
            self._aiming, self._bracketed = False, (scan, scan.exposures)
            self.scans.reconstruct(scan)

        if self.rig.ready():
            part, operator, note = self.rig.typed_labels().values()
            capture = partial(self.rig.scanner.capture, part, operator, note, quick=self.rig.quick)
            self.rig.use("Hold still", capture, captured)

    def _bracketing(self) -> Check | None:
        scan, exposures = self._bracketed
        why = f"The part has both dark and bright areas, so {exposures} exposures are merged."
        return Check(True, "This scan was bracketed", why) if scan == self.scans.chosen and exposures > 1 else None

    def build(self) -> QWidget:
        rig, scans, self._place = self.rig, self.scans, column([])
        scan = button("Scan", self.space, rig.idle, look="primary figure", minimumHeight=64)
        queue = progress_of(lambda: [*rig.devices.jobs, *scans.queue()])
        toggle = button(lambda: _OTHER_VIEW[self._aiming], lambda: setattr(self, "_aiming", not self._aiming))
        controls = [
            *self.label_fields(),
            self.pace_choice(),
            self.reach_choice(),
            column([scan, caption("or press the space bar")], gap=2),
            scroll([queue, live_check(self._bracketing), self.small_live_view(self._viewing)], gap=8),
            bind(toggle, visible=lambda: scans.chosen_is_shown),
        ]
        aim = self.large_live_view("Put the part in the volume.")
        return self.needing_calibration(row([sidebar(controls), either(self._viewing, self._place, aim)]))
