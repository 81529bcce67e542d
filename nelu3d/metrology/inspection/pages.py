"""The pages of an inspection report: one part's, and a batch's list and trends."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from nelu3d.core.units import MM_PER_INCH, show_lengths
from nelu3d.core.version import VERSION
from nelu3d.metrology.inspection.deviation_maps import COLOURS
from nelu3d.metrology.inspection.record import Picture, Record, Trend, tally, trends
from nelu3d.metrology.inspection.verdicts import Verdict, overall_outcome
from nelu3d.metrology.pdf import BAD, FAINT, GOOD, LEFT, RIGHT, UNSURE, Page, shorten

_COLOURS: dict[str, str] = {Verdict.passed: GOOD, Verdict.failed: BAD, Verdict.not_measured: UNSURE}
_CHECK_COLUMNS = (LEFT, 0.19, 0.415, 0.55, 0.615, 0.685, 0.73, 0.862, RIGHT)  # all but the first two are right edges
_MM_PER = {"mm": 1, "in": MM_PER_INCH}
_BOTTOM = 0.07
_METHOD = (
    "Lengths are in {}. A check passes or fails only if it does so by more than its uncertainty (±, at 95%; "
    "ISO 14253-1). A size is local, from least to greatest (ISO 14405), and a zone is the narrowest (ISO 1101). Fitted "
    "sizes, axes and datums are least-squares fits. Points on rims and edges have a larger uncertainty, and those that "
    "prove nothing are grey. A defect under three points wide can be missed."
)


class _Flow:
    """These pages are filled from the top."""

    def __init__(self) -> None:
        self.pages: list[Page] = []
        self.y = 0.0

    def begin(self, title: str, outcome: str, simulated: bool) -> None:
        self.room(1).heading(title, outcome, _COLOURS.get(outcome, UNSURE))
        self.y = 0.91
        if simulated:
            self.paragraph("SIMULATED: scanned on a virtual rig. This is not a measurement of a real part.", BAD)

    def room(self, height: float) -> Page:
        if self.y - height < _BOTTOM:
            self.pages.append(Page())
            self.y = 0.95
        return self.pages[-1]

    def paragraph(self, text: str, colour: str = "black", size: float = 9) -> None:
        page = self.room(0.05)
        self.y -= page.write(LEFT, self.y, shorten(text, 600), size, color=colour) + 0.005

    def row(self, cells: Sequence[str], places: Sequence[float], left: int, colour: str = FAINT) -> None:
        """The first `left` cells begin at their places, and the rest end at theirs. Only the first is coloured."""
        page, heights = self.room(0.03), []
        for index, (cell, x, end) in enumerate(zip(cells, places, [*places[1:], RIGHT], strict=True)):
            room = end - x - (0.07 if index == left - 1 and left < len(cells) else 0.005)
            style = {"width": room} if index < left else {"ha": "right"}
            shade = colour if index == 0 or colour == FAINT else "black"
            heights.append(page.write(x, self.y, shorten(cell, 300), 7.5, color=shade, **style))
        self.y -= max(heights) + 0.003


def draw_report(records: Sequence[Record], batch: bool, time: datetime) -> list[Page]:
    flow = _Flow()
    if batch:
        _draw_batch(flow, records)
    for record in records:
        _draw_part(flow, record)
    for number, page in enumerate(flow.pages, 1):
        page.write(LEFT, 0.045, f"Inspected {time:%Y-%m-%d %H:%M %z} with nelu3d {VERSION}", 8, color=FAINT)
        page.write(RIGHT, 0.045, f"Page {number} of {len(flow.pages)}", 8, color=FAINT, ha="right")
    return flow.pages


def _draw_part(flow: _Flow, record: Record) -> None:
    flow.begin("Part inspection", record.outcome, record.provenance.simulated)
    rows, facts, units = record.provenance.rows | _describe_drawing(record), record.facts, record.plan.units
    if facts:
        rows["CAD model"] = f"{facts['Model']}, units {facts['Units']}"
        rows["Alignment"] = facts["Alignment"]
        rows["Deviation"] = show_lengths(
            f"RMS {facts['RMS deviation']}, from {facts['Lowest']} to {facts['Highest']}", units
        )
        rows["Seen"] = f"{facts['Share of the model seen']} of the model's surface"
    flow.y = flow.pages[-1].facts(flow.y, rows) - 0.008
    flow.paragraph(record.summary, _COLOURS[record.verdict], 10)
    for note in record.notes if facts else ():
        flow.paragraph(note, UNSURE)
    if record.pictures:
        _draw_maps(flow, record)
    if record.checks:
        flow.row([record.HEADINGS[0], "Check", *record.HEADINGS[3:]], _CHECK_COLUMNS, 2)
    for check, cells in zip(record.checks, record.rows, strict=True):
        flow.row([cells[0], check.title, *cells[3:]], _CHECK_COLUMNS, 2, _COLOURS[check.verdict])
        if check.reason and check.reason != record.provenance.doubt:
            flow.row(["", show_lengths(check.reason, units)], _CHECK_COLUMNS[:2], 2)
    flow.y -= 0.005
    for line in record.details:
        flow.row([line], [LEFT], 1, UNSURE)
    flow.y -= 0.01
    flow.paragraph(_METHOD.format("inches" if units == "in" else "millimetres"), FAINT, 7.5)
    flow.y -= 0.02
    flow.row([f"Checked by {'_' * 42}", f"Date {'_' * 24}"], (LEFT, RIGHT), 1)


def _describe_drawing(record: Record) -> dict[str, str]:
    plan = record.plan
    drawing = ", ".join(filter(None, [plan.drawing, plan.revision and f"revision {plan.revision}"]))
    return {"Drawing": drawing or "not recorded"}


def _draw_maps(flow: _Flow, record: Record) -> None:
    page, width = flow.room(0.29), (RIGHT - LEFT) / len(record.pictures)
    for index, picture in enumerate(record.pictures):
        axes = page.add_axes((LEFT + index * width, flow.y - 0.21, width, 0.21))
        axes.set_axis_off()
        axes.imshow(picture.image, interpolation="none")
        _draw_labels(page, axes, picture)
    bar = page.add_axes((0.25, flow.y - 0.225, 0.5, 0.01))
    bar.set_axis_off()
    bar.imshow(np.linspace(0, 1, 128)[None], COLOURS, aspect="auto", interpolation="none")
    for share in np.linspace(-1, 1, 5):
        page.write(
            0.5 + share / 4,
            flow.y - 0.227,
            f"{share * record.range_mm / _MM_PER[record.plan.units]:.3g}",
            8,
            ha="center",
        )
    legend = (
        f"Deviation from CAD, {record.plan.units}. Red is extra material. Grey points and violet faces were not judged."
    )
    page.write(0.5, flow.y - 0.243, legend, 8, color=FAINT, ha="center")
    flow.y -= 0.265


def _draw_labels(page: Page, axes: Axes, picture: Picture) -> None:
    """Each label stands above its point, and higher if another is in the way."""
    axes.apply_aspect()
    taken: list[tuple[float, float]] = []
    for name, column, row in sorted(picture.labels, key=lambda label: -label[2]):
        x, y = page.transFigure.inverted().transform(axes.transData.transform((column, row)))
        top = y + 0.024
        while any(abs(x - other_x) < 0.07 and abs(top - other_top) < 0.014 for other_x, other_top in taken):
            top += 0.005
        taken.append((x, top))
        page.add_artist(Line2D([x, x], [y, top - 0.01], color="black", lw=0.5, marker=".", markevery=[0], ms=4))
        box = {"facecolor": "white", "edgecolor": "black", "lw": 0.4, "pad": 1.2}
        page.write(x, top, shorten(name, 16), 6.5, ha="center", bbox=box)


def _draw_batch(flow: _Flow, records: Sequence[Record]) -> None:
    verdict = Verdict.worst(each.verdict for each in records)
    simulated = any(each.provenance.simulated for each in records)
    flow.begin("Batch inspection", overall_outcome(record.outcome for record in records), simulated)
    flow.y = flow.pages[-1].facts(flow.y, _describe_drawing(records[0])) - 0.008
    flow.paragraph(tally(records), _COLOURS[verdict], 10)
    places = LEFT, 0.21, 0.26, 0.55
    flow.row(("Verdict", "No.", "Part", "Finding"), places, 4)
    for number, record in enumerate(records, 1):
        name = ", ".join(dict.fromkeys([record.provenance.part, record.provenance.source]))
        finding = " ".join([record.summary, *(record.notes if record.checks else ())])
        flow.row((record.outcome, str(number), name, finding), places, 4, _COLOURS[record.verdict])
    for trend in trends(records):
        flow.y -= 0.01
        page, first = flow.room(0.14), trend.first
        indices = ", ".join(f"{name} {index:.2f}" for name, index in trend.capability.items())
        page.write(RIGHT, flow.y, indices and f"{indices}, from {len(trend.values)} parts", 9, ha="right")
        unit = records[0].plan.units if first.unit == "mm" else first.unit
        flow.y -= page.write(LEFT, flow.y, f"{shorten(first.title, 80)}, {unit}, by part number", 9, 0.55) + 0.003
        _draw_trend(page.add_axes((LEFT + 0.07, flow.y - 0.09, RIGHT - LEFT - 0.07, 0.09)), trend, _MM_PER.get(unit, 1))
        flow.y -= 0.11


def _draw_trend(axes: Axes, trend: Trend, per_unit: float) -> None:
    """Each part has the reading that decides its verdict."""
    first, checks = trend
    axes.axhspan((first.lower or 0) / per_unit, (first.upper or 0) / per_unit, color=GOOD, alpha=0.1, lw=0)
    for verdict, colour in _COLOURS.items():
        read = [
            (n, c.worst.value, c.uncertainty)
            for n, c in enumerate(checks, 1)
            if c and c.reading and c.verdict is verdict
        ]
        if read:
            numbers, values, uncertainties = np.array(read).T
            axes.errorbar(
                numbers,
                values / per_unit,
                uncertainties / per_unit,
                fmt="o",
                color=colour,
                markersize=3.5,
                elinewidth=0.8,
            )
    axes.set_xlim(0.5, len(checks) + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.ticklabel_format(useOffset=False)
    axes.tick_params(labelsize=7.5)
