"""The Rig page: choosing a rig, and the state of its devices and its calibration."""

from collections.abc import Callable
from functools import partial

from nelu3d.scanner.guidance.readiness import Readiness
from nelu3d.scanner.operators import OperatorAction
from nelu3d.scanner.setup.doctor import Finding, examine
from nelu3d.scanner.workspace.workspace import RigFile
from nelu3d.ui.qt.binding import Children, Swap, bound
from nelu3d.ui.qt.parts import (
    button,
    card,
    check,
    column,
    figure,
    notice,
    primary,
    remark,
    row,
    scroll,
    spring,
    strong,
    tile,
    title,
)
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.new_rig import NewRigForm
from nelu3d.ui.window.page import Page, device_checks
from nelu3d.ui.window.settings import SettingsForm
from PySide6.QtWidgets import QWidget

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress

_FOR_LEARNING = "virtual-dlp"


class RigPage(Page):
    _chosen: RigFile | None = None
    _form: NewRigForm | SettingsForm | None = None
    _findings: list[Finding] | None = None

    def enter(self) -> None:
        super().enter()
        self._emptied = False
        self._rigs = {file: _description(file) for file in self.rig.workspace.rigs()}

    def tick(self) -> None:
        if isinstance(self._form, SettingsForm):
            self._form.tick()

    def _open(self, file: RigFile, then: Callable[[], object] = lambda: None) -> None:
        if not self.rig.idle:
            raise Refusal(
                f"The rig is busy: {self.rig.devices.jobs[0].title}.", "Let that finish, or stop it with Esc."
            )
        self._chosen, self._form, self._findings = file, None, None
        self.rig.open(file, then)
        self.enter()

    def _learn(self) -> None:
        def begin() -> None:
            self.go("Scan" if self.rig.readiness.can_scan else "Calibrate")

        self._open(self.rig.workspace.rig(_FOR_LEARNING), begin)

    def new(self) -> None:
        self._form = NewRigForm(self.rig, self._open, self._close_form)

    def _settings(self) -> None:
        self._form = SettingsForm(self.rig, self.live, self._edit, self._close_form)

    def _close_form(self) -> None:
        self._form = None
        self.enter()

    @property
    def _file(self) -> RigFile | None:
        return self.rig.opened.file if self.rig.opened else self._chosen

    def _edit(self) -> None:
        """A bundled profile is first copied into the workspace."""
        if file := self._file:
            self.shell.open_file(self.rig.workspace.edit_rig(file.path, {}).path if file.bundled else file.path)

    def _reconnect(self) -> None:
        if file := self._file:
            self._open(file)

    def examine(self) -> None:
        self.rig.use("Testing the rig", partial(examine, self.rig.scanner), partial(setattr, self, "_findings"))

    def capture_empty(self) -> None:
        def work(progress: Progress) -> None:
            self.rig.scanner.simulate(OperatorAction.CLEAR_BENCH)
            self.rig.scanner.capture_empty(progress)

        self._emptied = False
        self.rig.use("Hold still", work, lambda _: setattr(self, "_emptied", True))

    def build(self) -> QWidget:
        rig = self.rig

        def listed(file: RigFile) -> QWidget:
            words = column([strong(file.name), remark(self._rigs[file])], gap=2)
            return tile(
                file.name, words, lambda: bool(self._file and self._file.key == file.key), partial(self._open, file)
            )

        rigs = [title("Rigs"), scroll([Swap(lambda: self._rigs, partial(map, listed), 8)]), button("New rig", self.new)]
        calibration = Swap(lambda: rig.readiness, self._calibration, grow=1)
        details = row([card(self._devices(), grow=3), card([calibration], grow=2)], grow=1, visible=lambda: rig.opened)
        welcome = Swap(lambda: (rig.idle, self._chosen), self._welcome, grow=1, visible=lambda: not rig.opened)
        overview = row([card(rigs, width=320), details, welcome], grow=1, visible=lambda: not self._form)
        return row(
            [overview, Swap(lambda: self._form, lambda form: [form.build()], grow=1, visible=lambda: self._form)]
        )

    def _devices(self) -> Children:
        def found(findings: list[Finding]) -> Children:
            return [check(State.of(item.ok, State.BAD), item.subject, item.text) for item in findings]

        actions = {"Settings": self._settings, "Test the rig": self.examine, "Reconnect": self._reconnect}
        states = bound(device_checks(self.rig), visible=lambda: not self._findings)
        return [
            title("Devices"),
            scroll([states, Swap(lambda: self._findings, found)]),
            self.device_progress(),
            remark("The test needs something pale and matt in the volume."),
            row([*(button(*each, enabled=lambda: self.rig.idle) for each in actions.items()), spring()], gap=8),
        ]

    def _welcome(self, _state: object) -> Children:
        if not self.rig.idle:
            return [notice("Connecting…")]
        if self._chosen:
            actions = primary("Try again", self._reconnect), button("Edit the profile", self._edit)
            return [notice(f"{self._chosen.name} is not open", "", *actions)]
        about = (
            "A rig is a camera and a projector. You calibrate it once with a printed board, and then scan with one "
            "button.\n\nThe virtual rig simulates all of it, for learning without hardware."
        )
        actions = primary("Try the virtual rig", self._learn), button("Set up my own rig", self.new)
        return [notice("Welcome to nelu3d", about, *actions)]

    def _calibration(self, ready: Readiness) -> Children:
        rig, calibrate, days = self.rig, partial(self.go, "Calibrate"), int(ready.age_days)
        yield title("Calibration")
        if ready.problem:
            yield check(State.BAD, "It cannot be used", ready.problem)
        elif ready.summary:
            yield check(State.GOOD, "Ready to scan", visible=lambda: not (rig.status and rig.status.failure))
        else:
            yield check(State.WAITING, "Not calibrated yet", "The guide takes you through it, step by step.")
        if ready.summary:
            yield figure("Validation error", f"{ready.summary.repeatability_mm:.3f} mm")
            yield figure("Calibrated", {0: "Less than a day ago", 1: "A day ago"}.get(days, f"{days} days ago"))
        if ready.can_scan:
            yield remark("If the table or the fixtures have changed, take the part away and capture them again.")
            yield row([button("Capture the empty scene", self.capture_empty, enabled=lambda: rig.idle), spring()])
            yield check(State.GOOD, "The empty scene is captured", visible=lambda: self._emptied)
        if ready.resumable:
            yield check(State.CAUTION, "A calibration was left unfinished", "It can be resumed.")
        yield spring()
        if ready.can_scan:
            yield row(
                [primary("Start scanning", partial(self.go, "Scan")), button("Calibrate again", calibrate), spring()]
            )
        else:
            yield row([primary("Calibrate this rig", calibrate), spring()])


def _description(file: RigFile) -> str:
    try:
        return file.read().description or "No description"
    except Refusal:
        return "Its profile has a mistake. Click to see it."
