"""The Verify page: measuring an artefact of known size, and the quick reference check."""

from functools import partial

from nelu3d.scanner.accuracy.choices import Artefact
from nelu3d.scanner.accuracy.verification import Figure, Verification
from nelu3d.scanner.guidance.checks import certified_sizes, share_of_limit, typed_sizes_mm
from nelu3d.ui.qt import theme
from nelu3d.ui.qt.binding import Children, Swap
from nelu3d.ui.qt.painted import Chart, Plot
from nelu3d.ui.qt.parts import (
    RIGHT,
    button,
    card,
    check,
    choice,
    column,
    field,
    notice,
    primary,
    remark,
    row,
    scroll,
    text,
    title,
)
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.page import Page
from nelu3d.ui.window.remedies import BUTTONS, name_of
from PySide6.QtWidgets import QWidget

from nelu3d.core.errors import Action
from nelu3d.core.progress import Progress

_MOST_CHECKS = 40
_ARTEFACTS = {name_of(artefact).capitalize(): artefact for artefact in Artefact}


class VerifyPage(Page):
    _profile: object = None  # for which the form was filled in
    _artefact = Artefact.board
    _trend: tuple[Verification, ...] = ()

    def enter(self) -> None:
        super().enter()
        self._offering = False
        self.tick()

    def offer(self) -> None:
        """After a calibration."""
        self.go("Verify")
        self._offering = True

    def lead_to(self, artefact: Artefact, showing: bool) -> None:
        """It is measured only once the page has said how to place it."""
        if showing and artefact is self._artefact:
            self.space()
        else:
            self.go("Verify")
            self._artefact = artefact

    def tick(self) -> None:
        if (scanner := self.rig.opened) and scanner.profile is not self._profile:
            self._profile, self._artefact, self._trend = scanner.profile, scanner.best_artefact(), ()
            self._typed = {artefact: certified_sizes(scanner.profile, artefact) for artefact in Artefact}
            self._reading.start("Reading", lambda _: scanner.workspace.verifications(scanner.file.path), self._show)
        if self.rig.readiness.can_scan:
            self.live.keep_looking(find_board=False)

    def _show(self, trend: list[Verification]) -> None:
        self._trend = tuple(trend[-_MOST_CHECKS:])

    def space(self) -> None:
        if not self.rig.ready:
            return
        scanner, artefact, operator = self.rig.scanner, self._artefact, self.rig.typed_labels()["operator"]
        diameter_mm, spacing_mm = typed_sizes_mm(self._typed[artefact])

        def work(progress: Progress) -> Verification:
            return scanner.verify(
                artefact, diameter_mm=diameter_mm, spacing_mm=spacing_mm, operator=operator, progress=progress
            )

        def done(verification: Verification) -> None:
            self._offering = False
            self._show([*self._trend, verification])

        self.rig.use(f"Verifying the {name_of(artefact)}", work, done)

    def build(self) -> QWidget:
        rig, self._reading = self.rig, self.shell.worker()

        def kinds(names: list[str]) -> QWidget:
            return choice(
                names,
                lambda: name_of(self._artefact).capitalize(),
                lambda name: setattr(self, "_artefact", _ARTEFACTS[name]),
            )

        def sizes(_state: object) -> Children:
            typed = self._typed[self._artefact]
            return [row([field(f"Certified {size}, mm", typed, size, grow=1) for size in typed])]

        form = [
            kinds(list(_ARTEFACTS)),
            text(lambda: self._artefact.instruction),
            remark("On this virtual rig, it is put there for you.", visible=lambda: rig.scanner.bench),
            Swap(lambda: self._profile and (self._profile, self._artefact), sizes),
            field("Operator", rig.labels, "operator"),
            primary(lambda: BUTTONS[self._artefact.verifying], self.space, minimumHeight=44, enabled=lambda: rig.idle),
            self.device_progress(),
            self.small_live_view(lambda: rig.idle),
        ]
        quick = [
            remark("The quick check needs only the empty bench. It notices a projector that has moved."),
            button(BUTTONS[Action.check], rig.check, enabled=lambda: rig.idle),
        ]

        def state() -> object:
            return self._offering, self._trend, self._artefact, rig.readiness, rig.status

        return self.needing_calibration(
            row([card([scroll(form, gap=8), *quick], gap=8, width=360), Swap(state, lambda _: [self._stage()], grow=1)])
        )

    def _stage(self) -> QWidget:
        if self._offering:
            why = "Only an independent length proves its scale. Choose an artefact on the left, and verify it now."
            return notice(
                "The calibration is finished", why, button("Skip, and start scanning", partial(self.go, "Scan"))
            )
        if not self._trend:
            return notice("This rig has not been verified yet", self._artefact.proves)
        latest, active = self._trend[-1], self.rig.readiness.active
        record, current = latest.record, bool(active and active.name == latest.record.calibration)
        overtaken = latest.passed and self.rig.status and self.rig.status.failure
        since = ", under an earlier calibration" if not current else ", but a check has failed" if overtaken else ""
        word, colour = ("Pass", "good") if latest.passed else ("Fail", "bad")
        heading = [
            text(word, f"figure {'muted' if since else colour}"),
            text(f"{name_of(record.artefact).capitalize()}, {record.time.astimezone():%Y-%m-%d %H:%M}{since}", grow=1),
            button(
                BUTTONS[Action.calibrate], partial(self.go, "Calibrate"), visible=lambda: current and not latest.passed
            ),
            button("Open the report", partial(self.shell.open_file, latest.report)),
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
    bars = [
        (x, share_of_limit(each.record), theme.GOOD if each.passed else theme.BAD) for x, each in enumerate(checks, 1)
    ]
    new = [x + 0.5 for x in range(1, len(checks)) if checks[x].record.calibration != checks[x - 1].record.calibration]
    return Plot(bars, (0.5, max(len(checks), 10) + 0.5), "Checks, oldest first", 0.6, 1, new, "{:.0%}".format)
