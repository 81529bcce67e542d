"""The Rig page: choosing a rig, and the state of its devices and its calibration."""

from collections.abc import Callable
from functools import partial

import typer
from nelu3d.scanner.operators import OperatorAction
from nelu3d.scanner.setup.doctor import Finding, examine
from nelu3d.scanner.workspace.workspace import RigFile
from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.controls import Button, State, Text
from nelu3d.ui.widgets.layout import Column, Element, Row, Scroll
from nelu3d.ui.widgets.parts import card, check, figure, notice, primary, progress_of, remark, title
from nelu3d.ui.window.connection import Connection
from nelu3d.ui.window.new_rig import NewRigForm

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress

_FOR_LEARNING = "virtual-dlp"


class RigPage:
    def __init__(self, rig: Connection, go: Callable[[str], None]) -> None:
        self._rig, self._go = rig, go
        self._rigs: dict[RigFile, str] = {}
        self._chosen: RigFile | None = None
        self._form: NewRigForm | None = None
        self._findings: list[Finding] = []

    def enter(self) -> None:
        self._emptied = False
        self._rigs = {file: _description(file) for file in self._rig.workspace.rigs()}

    def tick(self) -> None:
        pass

    def space(self) -> None:
        pass

    def _open(self, file: RigFile, then: Callable[[], object] = lambda: None) -> None:
        if not self._rig.idle:
            raise Refusal(
                f"The rig is busy: {self._rig.devices.jobs[0].title}.", "Let that finish, or stop it with Esc."
            )
        self._chosen, self._form, self._findings = file, None, []
        self._rig.open(file, then)
        self.enter()

    def _learn(self) -> None:
        def begin() -> None:
            self._go("Scan" if self._rig.readiness.can_scan else "Calibrate")

        self._open(self._rig.workspace.rig(_FOR_LEARNING), begin)

    def new(self) -> None:
        self._form = NewRigForm(self._rig, self._open, lambda: setattr(self, "_form", None))

    def _edit(self, file: RigFile) -> None:
        """A bundled profile is first copied into the workspace."""
        typer.launch(str(self._rig.workspace.edit_rig(file.path, {}).path if file.bundled else file.path))

    def examine(self) -> None:
        work = partial(examine, self._rig.scanner)
        self._rig.use("Testing the rig", work, lambda findings: setattr(self, "_findings", findings))

    def capture_empty(self) -> None:
        def work(progress: Progress) -> None:
            self._rig.scanner.simulate(OperatorAction.CLEAR_BENCH)
            self._rig.scanner.capture_empty(progress)

        self._emptied = False
        self._rig.use("Hold still", work, lambda _: setattr(self, "_emptied", True))

    def view(self) -> Element:
        current = self._rig.opened.file if self._rig.opened else self._chosen
        rows = [
            Column(
                [Text(file.name, theme.Type.STRONG, most_lines=1), remark(description, most_lines=2)],
                gap=2,
                pad=(12, 10),
                fill=theme.CHOSEN if current and file.key == current.key and not self._form else theme.RAISED,
                on_click=partial(self._open, file),
            )
            for file, description in self._rigs.items()
        ]
        rigs = [title("Rigs"), Scroll("rigs", Column(rows, gap=8), grow=1), Button("New rig", self.new)]
        return Row([card(rigs, width=320), self._form.view() if self._form else self._details()], gap=12, grow=1)

    def _details(self) -> Element:
        rig = self._rig
        if not rig.opened:
            return notice("Connecting…", "") if rig.devices.jobs else self._welcome()
        file = rig.scanner.file
        actions = [
            Button("Reconnect", partial(self._open, file), enabled=rig.idle),
            Button("Test the rig", self.examine, enabled=rig.idle),
            Button("Edit the profile", partial(self._edit, file)),
        ]
        found = [check(State.GOOD if item.ok else State.BAD, item.subject, item.text) for item in self._findings]
        devices = [
            title("Devices"),
            Scroll("devices", Column(found or rig.device_checks(), gap=14), grow=1),
            progress_of(rig.devices.jobs[0]) if rig.devices.jobs else None,
            remark("The test needs something pale and matt in the volume. After editing the profile, press Reconnect."),
            Row(actions),
        ]
        return Row([card(devices, grow=3), card(self._calibration(), grow=2)], gap=12, grow=1)

    def _welcome(self) -> Element:
        if chosen := self._chosen:
            actions = (
                primary("Try again", partial(self._open, chosen)),
                Button("Edit the profile", partial(self._edit, chosen)),
            )
            return notice(f"{chosen.name} is not open", "", *actions)
        return notice(
            "Welcome to nelu3d",
            "A rig is a camera, a projector and a stage that carries a printed board. You calibrate it once, and then "
            "scan with one button.\n\nThe virtual rig simulates all three, for learning without hardware.",
            primary("Try the virtual rig", self._learn),
            Button("Set up my own rig", self.new),
        )

    def _calibration(self) -> list[Element | None]:
        ready = self._rig.readiness
        parts: list[Element | None] = [title("Calibration")]
        if ready.problem:
            parts += [check(State.BAD, "It cannot be used", ready.problem)]
        elif not ready.summary:
            parts += [check(State.WAITING, "Not calibrated yet", "The guide takes you through it, step by step.")]
        if ready.summary:
            days, failed = int(ready.age_days), self._rig.status and self._rig.status.failure
            parts += [
                check(State.GOOD, "Ready to scan") if ready.can_scan and not failed else None,
                figure("Validation error", f"{ready.summary.repeatability_mm:.3f} mm"),
                figure("Calibrated", {0: "Less than a day ago", 1: "A day ago"}.get(days, f"{days} days ago")),
            ]
        if ready.can_scan:
            parts += [
                remark("If the table or the fixtures have changed, take the part away and capture them again."),
                Row([Button("Capture the empty scene", self.capture_empty, enabled=self._rig.idle)]),
                check(State.GOOD, "The empty scene is captured") if self._emptied else None,
            ]
        calibrate = partial(self._go, "Calibrate")
        return [
            *parts,
            check(State.CAUTION, "A calibration was left unfinished", "It can be resumed.")
            if ready.resumable
            else None,
            Element(grow=1),
            Row([primary("Start scanning", partial(self._go, "Scan")), Button("Calibrate again", calibrate)])
            if ready.can_scan
            else Row([primary("Calibrate this rig", calibrate)]),
        ]


def _description(file: RigFile) -> str:
    try:
        return file.read().description or "No description"
    except Refusal:
        return "Its profile has a mistake. Click to see it."
