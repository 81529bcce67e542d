"""The Verify page: measuring an artefact of known size, and the quick reference check."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import typer
from nelu3d.scanner.accuracy.choices import Artefact
from nelu3d.scanner.accuracy.verification import Figure, Verification
from nelu3d.scanner.scanner import Scanner
from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.controls import Button, Field, Mark, State, Text
from nelu3d.ui.widgets.layout import SPRING, Column, Element, Row, Scroll
from nelu3d.ui.widgets.painter import Box, Painter
from nelu3d.ui.widgets.parts import card, choice, labelled, notice, primary, progress_of, remark, title
from nelu3d.ui.window.connection import Connection
from nelu3d.ui.window.guidance import certified_sizes, share_of_limit, typed_sizes_mm
from nelu3d.ui.window.remedies import BUTTONS, name_of

from nelu3d.core.errors import Action
from nelu3d.core.progress import Progress

_MOST_CHECKS = 40
_ARTEFACTS = {name_of(artefact).capitalize(): artefact for artefact in Artefact}


class VerifyPage:
    def __init__(self, rig: Connection, go: Callable[[str], None]) -> None:
        self._rig, self._go = rig, go
        self._reading = rig.shell.worker()
        self._scanner: Scanner | None = None
        self._artefact = Artefact.board
        self._typed: dict[Artefact, dict[str, str]] = {}
        self._operator = {"verifier": ""}
        self._trend: list[Verification] = []
        self._offering = False

    def enter(self) -> None:
        self._offering = False
        self.tick()

    def offer(self) -> None:
        """After a calibration."""
        self._go("Verify")
        self._offering = True

    def choose(self, artefact: Artefact) -> None:
        self._artefact = artefact

    def lead_to(self, artefact: Artefact, showing: bool) -> None:
        """It is measured only once the page has said how to place it."""
        if showing and artefact is self._artefact:
            self.space()
        else:
            self._go("Verify")
            self.choose(artefact)

    def tick(self) -> None:
        if (scanner := self._rig.opened) and scanner is not self._scanner:
            self._scanner, self._artefact, self._trend = scanner, scanner.best_artefact(), []
            self._typed = {artefact: certified_sizes(scanner.profile, artefact) for artefact in Artefact}
            self._reading.start("Reading", lambda _: scanner.workspace.verifications(scanner.file.path), self._show)

    def _show(self, trend: list[Verification]) -> None:
        self._trend = trend[-_MOST_CHECKS:]

    def space(self) -> None:
        if not (self._rig.readiness.can_scan and self._rig.idle):
            return
        scanner, artefact, operator = self._rig.scanner, self._artefact, self._operator["verifier"].strip()
        diameter_mm, spacing_mm = typed_sizes_mm(self._typed[artefact])

        def work(progress: Progress) -> Verification:
            return scanner.verify(
                artefact, diameter_mm=diameter_mm, spacing_mm=spacing_mm, operator=operator, progress=progress
            )

        def done(verification: Verification) -> None:
            self._offering = False
            self._show([*self._trend, verification])

        self._rig.use(f"Verifying the {name_of(artefact)}", work, done)

    def view(self) -> Element:
        rig, artefact = self._rig, self._artefact
        if unready := rig.unready(self._go):
            return unready
        typed = self._typed.get(artefact, {})
        kinds = choice(_ARTEFACTS, name_of(artefact).capitalize(), lambda name: self.choose(_ARTEFACTS[name]))
        form = [
            Column([Row(kinds[:2], gap=6), Row(kinds[2:], gap=6)], gap=6),
            Text(artefact.instruction),
            remark("On this virtual rig, it is put there for you.") if rig.scanner.bench else None,
            Row([labelled(f"Certified {size}, mm", Field(size, typed), grow=1) for size in typed]) if typed else None,
            labelled("Operator", Field("verifier", self._operator)),
            primary(BUTTONS[artefact.verifying], self.space, rig.idle, height=44),
            *map(progress_of, rig.devices.jobs[:1]),
        ]
        quick = [
            remark("The quick check needs only the empty bench. It notices a projector that has moved."),
            Button(BUTTONS[Action.check], rig.check, enabled=rig.idle),
        ]
        controls = card([Scroll("artefact", Column(form), grow=1), *quick], gap=8, width=340)
        return Row([controls, self._stage()], gap=12, grow=1)

    def _stage(self) -> Element:
        if self._offering:
            why = "Only an independent length proves its scale. Choose an artefact on the left, and verify it now."
            skip = Button("Skip, and start scanning", partial(self._go, "Scan"))
            return notice("The calibration is finished", why, skip)
        if not self._trend:
            return notice("This rig has not been verified yet", self._artefact.proves)
        latest, active = self._trend[-1], self._rig.readiness.active
        record, current = latest.record, bool(active and active.name == latest.record.calibration)
        overtaken = latest.passed and self._rig.status and self._rig.status.failure
        since = ", under an earlier calibration" if not current else ", but a check has failed" if overtaken else ""
        word, colour = ("Pass", theme.GOOD) if latest.passed else ("Fail", theme.BAD)
        when = f"{name_of(record.artefact).capitalize()}, {record.time.astimezone():%Y-%m-%d %H:%M}"
        heading = [
            Text(word, theme.Type.FIGURE, theme.MUTED if since else colour),
            Text(when + since, grow=1),
            Button(BUTTONS[Action.calibrate], partial(self._go, "Calibrate"))
            if current and not latest.passed
            else None,
            Button("Open the report", partial(typer.launch, str(latest.report))),
        ]
        checks = tuple((share_of_limit(each.record), each.record.calibration) for each in self._trend)
        legend = remark("Each check's worst figure, as a share of its limit. A line marks a new calibration.")
        parts = [
            Row(heading, gap=14),
            Row([_figure(each, signed=index > 0) for index, each in enumerate(record.figures)]),
            remark(f"{latest.advice} Modelled on VDI/VDE 2634-2, with no claim of conformance."),
            Row([title("Trend"), SPRING, legend]),
            TrendChart(checks, grow=1),
        ]
        return card(parts, grow=1)


def _figure(figure: Figure, signed: bool) -> Element:
    lines = [
        Row([Mark(State.GOOD if figure.passed else State.BAD), Text(figure.name)], gap=8),
        Text(f"{figure.value_mm:{'+' * signed}.3f} mm", theme.Type.FIGURE),
        remark(f"The limit is {'±' * signed}{figure.limit_mm:.3f} mm"),
    ]
    return Column(lines, gap=2, pad=(14, 10), fill=theme.RAISED, grow=1)


@dataclass(frozen=True)
class TrendChart(Element):
    checks: tuple[tuple[float, str], ...]  # oldest first: the share of the limit, and the calibration's name

    def draw(self, painter: Painter, box: Box) -> None:
        top = max(1.25, *(1.05 * share for share, _ in self.checks))
        plot = Box(box.x + 52, box.y + 22, box.width - 52, box.height - 46)
        pitch, floor = plot.width / max(len(self.checks), 10), plot.y + plot.height
        for index, (share, calibration) in enumerate(self.checks):
            x, height = plot.x + index * pitch, max(plot.height * share / top, 2)
            bar = Box(x + 0.2 * pitch, floor - height, 0.6 * pitch, height)
            painter.fill(bar, theme.GOOD if share <= 1 else theme.BAD)
            if pitch > 44:
                painter.write(Box(x, bar.y - 20, pitch, 20), f"{share:.0%}", theme.Type.SMALL, theme.INK, align=0.5)
            if index and calibration != self.checks[index - 1][1]:
                painter.fill(Box(x, plot.y, 1, plot.height), theme.MUTED)
        for y, label, colour in [(floor, "0", theme.FAINT), (floor - plot.height / top, "Limit", theme.CAUTION)]:
            painter.fill(Box(plot.x, y, plot.width, 1), colour)
            if y == floor or floor - y > 16:
                painter.write(Box(box.x, y - 10, 44, 20), label, theme.Type.SMALL, theme.MUTED, align=1)
        painter.write(Box(plot.x, floor + 4, plot.width, 20), "Oldest first", theme.Type.SMALL, theme.MUTED)
