"""A result's or a whole object's report, in words."""

from nelu3d.ui.presenters.checks import Check


def _is_whole(report: dict) -> bool:
    return "views" in report


def notes(report: dict) -> list[Check]:
    said = [Check(False, warning) for warning in report.get("warnings", [])]
    if (drift := report.get("drift")) and drift.get("checked"):
        said.append(Check(True, drift["text"]))
    return [Check(False, "Simulated on a virtual rig")] * bool(report.get("simulated")) + said


def facts(report: dict) -> dict[str, str]:
    labels = {key.title(): text for key in ("operator", "note") if (text := (report.get("capture") or {}).get(key))}
    if not _is_whole(report):
        return labels
    worst_mm = max(view["misfit_mm"] for view in report["views"])
    return labels | {
        "Views": str(len(report["views"])),
        "Surface seen": f"{report['measured']['share']:.0%}",
        "Worst view's misfit": f"{worst_mm:.3f} mm",
    }


def pixels_left_out(report: dict) -> dict[str, str]:
    counts = {} if _is_whole(report) else report.get("left_out", {})
    return {why.replace("_", " "): f"{count:,}" for why, count in counts.items() if count}


def coverage(report: dict) -> Check:
    """Of a whole object."""
    unseen = report["scan_next"]
    advice = f"Most of what is missing is on the {unseen['side']}." if unseen else ""
    return Check(not unseen, f"{report['measured']['share']:.0%} of the surface is seen", advice)
