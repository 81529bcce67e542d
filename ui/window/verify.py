"""The Verify page: measuring an artefact of known size, and the quick reference check."""

from functools import partial

from PySide6.QtWidgets import QWidget

from nelu3d.core.errors import Action
from nelu3d.metrology.artefacts.kinds import Artefact
from nelu3d.metrology.artefacts.verification import Figure, Verification
from nelu3d.ui.presenters.checks import certified_sizes, outdated_by, parse_sizes_mm, share_of_limit
from nelu3d.ui.qt import theme
from nelu3d.ui.qt.inputs import button, choice, field, primary
from nelu3d.ui.qt.labels import RIGHT, check, notice, remark, text, title
from nelu3d.ui.qt.layouts import Children, Swap, bind, card, column, row, scroll, sidebar
from nelu3d.ui.qt.painted import Chart, Plot
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.page import BUTTONS, Page

_MAX_CHECKS = 40
_NAMES = {artefact: artefact.replace("-", " ").capitalize() for artefact in Artefact}
_ARTEFACTS = {name: artefact for artefact, name in _NAMES.items()}


class VerifyPage(Page):
    _profile: object = None  # for which the form was filled in
    _artefact = Artefact.board
    _trend: tuple[Verification, ...] = ()

    def enter(self) -> None:
        super().enter()
        self._offering = False
        self.tick()

    def offer(self) -> None:
        """Offer to verify, after a calibration."""
        self.go("Verify")
        self._offering = True

    def lead_to(self, artefact: Artefact, showing: bool) -> None:
        """It is measured only once the page has said how to place it."""
        if showing and artefact is self._artefact:
            self.space()
        else:
            self.go("Verify")
            self._choose(_NAMES[artefact])

    def tick(self) -> None:
        if (scanner := self.rig.opened) and scanner.profile is not self._profile:
            self._profile, self._artefact, self._trend = scanner.profile, scanner.best_artefact(), ()
            self._typed = {artefact: certified_sizes(scanner.profile, artefact) for artefact in Artefact}
            self._reading.start("Reading", lambda _: scanner.workspace.verifications(scanner.file.path), self._show)
        super().tick()

    def _show(self, trend: list[Verification]) -> None:
        self._trend = tuple(trend[-_MAX_CHECKS:])

    def space(self) -> None:
        if self.rig.ready():
            sizes, operator = parse_sizes_mm(self._typed[self._artefact]), self.rig.typed_labels()["operator"]
            serial = self._serials["serial"].strip()
            verify = partial(self.rig.scanner.verify, self._artefact, operator=operator, serial=serial, **sizes)
            self.rig.use(
                f"Verifying the {_NAMES[self._artefact].lower()}", lambda held: verify(progress=held), self._verified
            )

    def _verified(self, verification: Verification) -> None:
        self._offering = False
        self._show([*self._trend, verification])

    def _choose(self, name: str) -> None:
        self._artefact, self._serials["serial"] = _ARTEFACTS[name], ""

    def _sizes(self, _state: object) -> Children:
        typed = self._typed[self._artefact]
        return [row([field(f"Certified {size}, mm", typed, size, grow=1) for size in typed])]

    def build(self) -> QWidget:
        rig, self._reading, self._serials = self.rig, self.rig.shell.worker(), {"serial": ""}
        form = [
            choice(list(_ARTEFACTS), lambda: _NAMES[self._artefact], self._choose),
            text(lambda: self._artefact.instruction),
            remark("On this virtual rig, it is put there for you.", visible=lambda: rig.scanner.bench),
            Swap(lambda: self._profile and (self._profile, self._artefact), self._sizes),
            row(
                [
                    field("Operator", rig.labels, "operator", grow=1),
                    field("Serial number", self._serials, "serial", grow=1),
                ]
            ),
            primary(lambda: BUTTONS[self._artefact.verifying], self.space, rig.idle, minimumHeight=44),
            self.device_progress(),
            self.small_live_view(rig.idle),
        ]
        quick = remark("The quick check needs only the empty bench. It notices a projector that has moved.")
        side = sidebar([scroll(form, gap=8), quick, button(BUTTONS[Action.check], rig.check, rig.idle)], width=360)
        stage = Swap(lambda: (self._offering, self._trend, self._artefact, rig.status), lambda _: [self._stage()])
        return self.needing_calibration(row([side, bind(stage, grow=1)]))

    def _stage(self) -> QWidget:
        if self._offering:
            why = "To prove its scale, measure an artefact of known size. Choose one on the left, and verify it now."
            skip = button("Skip, and start scanning", partial(self.go, "Scan"))
            return notice("The calibration is finished", why, skip)
        if not self._trend:
            return notice("This rig has not been verified yet", self._artefact.proves)
        latest, record = self._trend[-1], self._trend[-1].record
        since = outdated_by(latest, self.rig.readiness.active, self.rig.status)
        word, colour = ("Pass", "good") if latest.passed else ("Fail", "bad")
        heading = [
            text(word, f"figure {'muted' if since else colour}"),
            text(f"{_NAMES[record.artefact]}, {record.time.astimezone():%Y-%m-%d %H:%M}{since}", grow=1),
            None if since or latest.passed else button(BUTTONS[Action.calibrate], partial(self.go, "Calibrate")),
            button("Open the report", partial(self.rig.shell.open_file, latest.report)),
        ]
        legend = "Each check's worst figure, as a share of its limit. A line marks a new calibration."
        parts = [
            row(heading),
            row([_figure(each, signed=index > 0) for index, each in enumerate(record.figures)]),
            remark(f"{latest.advice} Modelled on VDI/VDE 2634-2, with no claim of conformance."),
            row([title("Trend"), remark(legend, alignment=RIGHT, grow=1)]),
            Chart(_trend(self._trend), grow=1),
        ]
        return card(parts, grow=1)


def _figure(figure: Figure, signed: bool) -> QWidget:
    lines = [
        check(State.of(figure.passed, State.BAD), figure.name),
        text(f"{figure.value_mm:{'+' * signed}.3f} mm", "figure"),
        remark(f"The limit is {'±' * signed}{figure.limit_mm:.3f} mm"),
    ]
    return column(lines, gap=2, pad=(14, 10), look="raised", grow=1)


def _trend(checks: tuple[Verification, ...]) -> Plot:
    colours = theme.BAD, theme.GOOD
    bars = [(x, share_of_limit(each.record), colours[each.passed]) for x, each in enumerate(checks, 1)]
    new = [x + 0.5 for x in range(1, len(checks)) if checks[x].record.calibration != checks[x - 1].record.calibration]
    return Plot(bars, (0.5, max(len(checks), 10) + 0.5), "Checks, oldest first", 0.6, 1, new, "{:.0%}".format)
