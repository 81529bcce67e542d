"""Judging the scan of an artefact against its certified sizes and the profile's tolerances."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from nelu3d.core.board import Board
from nelu3d.core.camera import CameraModel
from nelu3d.core.capture import read_white
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.json_files import write_json
from nelu3d.core.result import Result
from nelu3d.metrology.artefacts.kinds import SIZE_KEYS, Artefact
from nelu3d.metrology.artefacts.verification import RECORD, Figure, Verification, VerificationRecord, verifications
from nelu3d.profiles.rig import RigProfile
from nelu3d.scanner.accuracy.drift_monitor import DriftMonitor
from nelu3d.scanner.workspace.history import Scan

POSITION = "Position error"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Certified:
    """This pairs an artefact with the sizes that it is known to have."""

    artefact: Artefact
    diameter_mm: float | None = None
    spacing_mm: float | None = None

    @classmethod
    def of(
        cls, profile: RigProfile, artefact: str | None, diameter_mm: float | None, spacing_mm: float | None
    ) -> "Certified":
        """Whatever is not given comes from the profile."""
        known = known_sizes_mm(profile)
        if artefact is None:
            by_size = Artefact.ball_bar if spacing_mm is not None else Artefact.sphere
            artefact = best_artefact(profile) if diameter_mm is None and spacing_mm is None else by_size
        if artefact not in list(Artefact):
            raise Refusal(f"There is no artefact named {artefact}.", f"Choose from: {', '.join(Artefact)}.")
        sizes = []
        for option, given in (("diameter", diameter_mm), ("spacing", spacing_mm)):
            key = SIZE_KEYS.get(Artefact(artefact), {}).get(option)
            size_mm = known.get(key or "") if given is None else given
            if key is None and given is not None:
                raise Refusal(f"A {artefact} has no {option}.", "Leave it out, or choose another artefact.")
            if key and not (size_mm and 0 < size_mm < math.inf):
                raise Refusal(
                    f"The {artefact}'s certified {option} is needed, in millimetres.",
                    f"Give it, or set accuracy.{key} in the profile.",
                    Action[f"give_{option}"],
                )
            sizes.append(size_mm)
        return cls(Artefact(artefact), *sizes)


def known_sizes_mm(profile: RigProfile) -> dict[str, float]:
    """Return the certified sizes by their profile keys. A virtual rig knows its own artefacts."""
    keys = {key for sizes in SIZE_KEYS.values() for key in sizes.values()}
    known = profile.accuracy.model_dump(include=keys, exclude_none=True)
    if virtual := profile.virtual:
        from nelu3d.drivers.virtual.scenes import CERTIFIED_MM

        return {key: size_mm * virtual.scale for key, size_mm in CERTIFIED_MM.items()} | known
    return known


def best_artefact(profile: RigProfile) -> Artefact:
    spacing_mm, diameter_mm = map(known_sizes_mm(profile).get, ("ball_spacing_mm", "sphere_diameter_mm"))
    return Artefact.ball_bar if spacing_mm else Artefact.sphere if diameter_mm else Artefact.board


def judge(
    scan: Scan, result: Result, certified: Certified, board: Board, monitor: DriftMonitor, method: str, serial: str
) -> Verification:
    """Measure the artefact, and write the record and the report into the scan's folder."""
    from nelu3d.metrology.artefacts import figures as artefacts
    from nelu3d.metrology.artefacts.report import write_report

    camera = CameraModel.from_json(monitor.kept.summary.camera)
    cloud, errors_mm = artefacts.Cloud.of(result, camera), {}
    if certified.diameter_mm:
        elements = artefacts.measure_spheres(cloud, certified.diameter_mm, 2 if certified.spacing_mm else 1)
        errors_mm["Size error"] = max((each.diameter_mm - certified.diameter_mm for each in elements), key=abs)
        if certified.spacing_mm:
            spacing_mm = float(np.linalg.norm(elements[0].centre_mm - elements[1].centre_mm))
            errors_mm["Sphere spacing error"] = spacing_mm - certified.spacing_mm
    elif certified.artefact is Artefact.board:
        white = read_white(scan.frames_folder)
        middle, errors_mm[POSITION] = artefacts.measure_board(cloud, white, board, monitor.kept.summary)
        elements = [middle]
    else:
        elements = [artefacts.measure_flat(cloud)]
    form = Figure(
        name="Form error" if certified.diameter_mm else "Flatness",
        value_mm=max(each.form_mm for each in elements),
        limit_mm=monitor.form_tolerance_mm,
    )
    record = VerificationRecord(
        rig=scan.record.rig,
        rig_key=monitor.kept.folder.parent.name,
        calibration=monitor.kept.name,
        time=scan.record.time,
        operator=scan.record.operator,
        artefact=certified.artefact,
        serial=serial or getattr(monitor.settings, f"{certified.artefact.name}_serial", None) or "",
        simulated=result.report["simulated"],
        diameter_mm=certified.diameter_mm,
        spacing_mm=certified.spacing_mm,
        method=method,
        figures=[form, *(Figure(name=n, value_mm=mm, limit_mm=monitor.tolerance_mm) for n, mm in errors_mm.items())],
        points=sum(each.points for each in elements),
        dropped=sum(each.dropped for each in elements),
        coverage=min(each.coverage for each in elements),
    )
    monitor.note_verdict(certified.artefact, record.passed)
    if POSITION in errors_mm:
        monitor.note_board(errors_mm[POSITION], record.passed)
    verification = Verification(scan.folder, record)
    write_json(scan.folder / RECORD, record.model_dump(mode="json"))
    trend = [each.record for each in verifications(scan.folder.parent, record.rig_key)]
    write_report(verification, [each.deviation_mm for each in elements], trend)
    log.info("Verified: %s", record.model_dump_json())
    return verification
