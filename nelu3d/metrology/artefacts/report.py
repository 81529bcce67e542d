"""A verification on one A4 page: the verdict, the figures, where the surface deviates, and the trend."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from nelu3d.core.files import atomic
from nelu3d.core.version import VERSION
from nelu3d.metrology.artefacts.figures import CAP_DEGREES
from nelu3d.metrology.artefacts.verification import Verification, VerificationRecord
from nelu3d.metrology.pdf import BAD, FAINT, GOOD, LEFT, RIGHT, Page, write_pdf

_MAX_CHECKS = 40
_MARKERS = {"Flatness": "s", "Form error": "o", "Size error": "^", "Sphere spacing error": "D", "Position error": "v"}


def write_report(verification: Verification, deviations_mm: list[np.ndarray], trend: list[VerificationRecord]) -> None:
    page, record = Page(), verification.record
    _draw_heading(page, record)
    _draw_figures(page, verification)
    _draw_maps(page, deviations_mm, record.figures[0].limit_mm / 2)
    _draw_trend(page, trend[-_MAX_CHECKS:])
    region = f"within {CAP_DEGREES}° of the line of sight" if record.diameter_mm else "away from the edges"
    method = (
        f"Method: least squares on {record.points:,} points {region} ({record.coverage:.1%} of the pixels there), of "
        f"which the worst {record.dropped:,} ({record.dropped / record.points:.2%}) were dropped. Form and flatness "
        f"are peak to valley. The surface is the {record.method} method's, as any scan gives it. This check is "
        "modelled on VDI/VDE 2634 part 2, but takes one position only and claims no conformance. "
        f"nelu3d {VERSION}."
    )
    page.write(LEFT, 0.088, method, 8, color=FAINT)
    with atomic(verification.report, force=True) as draft:
        write_pdf(draft, [page])
    with atomic(verification.picture, force=True) as draft:
        page.savefig(draft, dpi=110)


def _verdict(passed: bool) -> tuple[str, str]:
    return ("PASS", GOOD) if passed else ("FAIL", BAD)


def _draw_heading(page: Page, record: VerificationRecord) -> None:
    page.heading("SIMULATED accuracy check" if record.simulated else "Accuracy check", *_verdict(record.passed))
    sizes = {"diameter": record.diameter_mm, "spacing": record.spacing_mm}
    rows = {
        "Rig": f"{record.rig} (simulated: no real rig was measured)" if record.simulated else record.rig,
        "Artefact": ", ".join([record.artefact, *(f"{name} {mm:.7g} mm" for name, mm in sizes.items() if mm)]),
        **({"Serial number": record.serial[:70]} if record.serial else {}),
        "Time": f"{record.time:%Y-%m-%d %H:%M %z}",
        "Calibration": record.calibration,
        "Operator": record.operator[:70] or "not given",
    }
    page.facts(0.912, rows)


def _draw_figures(page: Page, verification: Verification) -> None:
    for x, title in ((0.58, "Measured"), (0.77, "Limit")):
        page.write(x, 0.795, title, color=FAINT, ha="right")
    for index, figure in enumerate(verification.record.figures):
        y, (word, colour), signed = 0.772 - 0.024 * index, _verdict(figure.passed), index > 0
        page.write(LEFT, y, figure.name, 12)
        page.write(0.58, y, f"{figure.value_mm:{'+' * signed}.3f} mm", 12, weight="bold", ha="right")
        page.write(0.77, y, f"{'±' * signed}{figure.limit_mm:.3f} mm", 12, ha="right")
        page.write(RIGHT, y, word, 12, weight="bold", color=colour, ha="right")
    page.write(LEFT, 0.692, verification.advice, color=FAINT)


def _draw_maps(page: Page, deviations_mm: list[np.ndarray], limit_mm: float) -> None:
    page.write(LEFT, 0.655, "Deviation from the fitted shape, as the camera sees it", 11, weight="bold")
    reach_mm = min(limit_mm, max(float(np.nanpercentile(np.abs(each), 99.7)) for each in deviations_mm))
    width = 0.72 / len(deviations_mm)
    for index, deviation_mm in enumerate(deviations_mm):
        rows, columns = np.nonzero(np.isfinite(deviation_mm))
        box = LEFT + index * width, 0.39, width - 0.02, 0.24
        axes = page.add_axes(box, facecolor="#d8d8d8", xticks=[], yticks=[])
        shown = deviation_mm[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        image = axes.imshow(shown, "RdBu_r", vmin=-reach_mm, vmax=reach_mm, interpolation="nearest")
    page.colorbar(image, page.add_axes((0.815, 0.39, 0.018, 0.24)), extend="both", label="mm, outwards")


def _draw_trend(page: Page, records: list[VerificationRecord]) -> None:
    page.write(LEFT, 0.36, "This rig's checks, each figure as a share of its limit", 11, weight="bold")
    axes = page.add_axes((LEFT + 0.05, 0.165, RIGHT - LEFT - 0.05, 0.15), ylabel="% of the limit")
    for index, (name, marker) in enumerate(_MARKERS.items()):
        shares = {
            place: 100 * abs(figure.value_mm) / figure.limit_mm
            for place, record in enumerate(records)
            for figure in record.figures
            if figure.name == name
        }
        if shares:
            axes.plot(list(shares), list(shares.values()), marker=marker, color=f"C{2 * index}", label=name, lw=0.8)
    for place in range(1, len(records)):
        if records[place].calibration != records[place - 1].calibration:
            axes.axvline(place - 0.5, color=FAINT, ls=":", lw=1)
    axes.axhline(100, color=BAD, lw=1)
    axes.set(xlim=(-0.5, len(records) - 0.5), ylim=(0, max(axes.get_ylim()[1], 115)))
    places = range(len(records) - 1, -1, -len(records) // 8)
    axes.set_xticks(places, [f"{records[place].time:%Y-%m-%d}\n{records[place].artefact}" for place in places])
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.tick_params(labelsize=8)
    axes.set_xlabel("Oldest first. A dotted line marks a new calibration.", size=8, color=FAINT)
    axes.legend(loc="lower left", bbox_to_anchor=(-0.01, 1), ncols=5, fontsize=8, frameon=False, columnspacing=1)
