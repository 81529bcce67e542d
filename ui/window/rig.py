"""The Rig page: choosing a rig, and the state of its devices and its calibration."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QWidget

from nelu3d.core.errors import Refusal
from nelu3d.scanner.setup.doctor import Finding, examine
from nelu3d.scanner.workspace.workspace import RigFile
from nelu3d.ui.presenters.readiness import Readiness
from nelu3d.ui.qt.inputs import button, primary, tile
from nelu3d.ui.qt.labels import check, figure, notice, remark, strong, title
from nelu3d.ui.qt.layouts import Children, Swap, card, either, row, scroll, spring, to_the_left
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.page import FIRST_TIME, Page, device_check
from nelu3d.ui.window.rig_forms import NewRigForm, SettingsForm

_FOR_LEARNING = "virtual-dlp"


class RigPage(Page):
    _chosen: RigFile | None = None
    _form: NewRigForm | SettingsForm | None = None
    _findings: list[Finding] | None = None

    def enter(self) -> None:
        super().enter()
        self._rigs = {file: _description(file) for file in self.rig.workspace.rigs()}

    def tick(self) -> None:
        if isinstance(self._form, SettingsForm):
            self.live.keep_looking(find_board=False)

    def _open(self, file: RigFile, then: Callable[[], object] = lambda: None) -> None:
        if jobs := self.rig.devices.jobs:
            raise Refusal(f"The rig is busy: {jobs[0].title}.", "Let that finish, or stop it with Esc.")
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
            self.rig.shell.open_file(self.rig.workspace.edit_rig(file.path, {}).path if file.bundled else file.path)

    def _reconnect(self) -> None:
        if file := self._file:
            self._open(file)

    def restore(self) -> None:
        """Restore on a page that has a live view, in which to place the board."""
        self.rig.restoring = None
        self.go("Verify")
        self.rig.restore()

    def examine(self) -> None:
        self.rig.use("Testing the rig", partial(examine, self.rig.scanner), partial(setattr, self, "_findings"))

    def _listed(self, file: RigFile) -> QWidget:
        lines, key = [strong(file.name), remark(self._rigs[file])], file.key
        return tile(file.name, lines, lambda: self._file and self._file.key == key, partial(self._open, file))

    def build(self) -> QWidget:
        rig, listed = self.rig, Swap(lambda: self._rigs, partial(map, self._listed), gap=8)
        calibration = Swap(lambda: rig.readiness, self._calibration, grow=1)
        details = row([card(self._devices(), grow=3), card([calibration], grow=2)])
        welcome = Swap(lambda: (rig.idle(), self._chosen), self._welcome)
        rigs = card([title("Rigs"), scroll([listed]), button("New rig", self.new)], width=320)
        overview = row([rigs, either(lambda: rig.opened, details, welcome)])
        return either(lambda: self._form, Swap(lambda: self._form, lambda form: [form.build()]), overview)

    def _devices(self) -> Children:
        def found(item: Finding) -> QWidget:
            return check(State.of(item.ok, State.BAD), item.subject, item.text)

        actions = {"Settings": self._settings, "Test the rig": self.examine, "Reconnect": self._reconnect}
        yield title("Devices")
        yield scroll(
            [
                Swap(lambda: [] if self._findings else self.rig.states, partial(map, device_check)),
                Swap(lambda: self._findings, partial(map, found)),
            ]
        )
        yield self.device_progress()
        yield remark("The test needs something pale and matt in the volume.")
        yield to_the_left(*(button(*each, self.rig.idle) for each in actions.items()))

    def _welcome(self, _state: object) -> Children:
        if not self.rig.idle():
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
            yield check(State.WAITING, "Not calibrated yet", FIRST_TIME)
        if ready.summary:
            yield figure("Validation error", f"{ready.summary.repeatability_mm:.3f} mm")
            yield figure("Calibrated", {0: "Less than a day ago", 1: "A day ago"}.get(days, f"{days} days ago"))
        if ready.can_scan:
            yield remark("If the table or the fixtures have changed, take the part away and capture them again.")
            yield to_the_left(button("Capture the empty scene", rig.capture_empty, rig.idle))
            yield remark("If the rig has been bumped, a few poses of the board put it right.")
            yield to_the_left(button("Restore with the board", self.restore, rig.idle))
        if ready.resumable:
            yield check(State.CAUTION, "A calibration was left unfinished", "It can be resumed.")
        yield spring()
        if ready.can_scan:
            yield to_the_left(primary("Start scanning", partial(self.go, "Scan")), button("Calibrate again", calibrate))
        else:
            yield to_the_left(primary("Calibrate this rig", calibrate))


def _description(file: RigFile) -> str:
    try:
        return file.read().description or "No description"
    except Refusal:
        return "Its profile has a mistake. Click to see it."
