"""Tying an empty scene to its calibration: showing that the projector stood the same way in the photographs of both."""

import logging
from dataclasses import dataclass, replace

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.sweep import Sweep
from nelu3d.scanner.workspace.calibrations import KeptCalibration

_EARLY_STOPS = 2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReferenceState:
    needs_card: bool  # too little of the empty scene is lit for a scan to be checked against it
    tied: bool  # if not, restoring the calibration ties it, with one more pose of the board


def agrees_with_sweep(empty: Capture, kept: KeptCalibration, limit_mm: float) -> bool | None:
    """By the background that shows beside the board. None if too little does.

    Only a stop from the start of the sweep can vouch, since that leaves no time in which a bump could go unseen.
    """
    from nelu3d.reconstruction.drift.following import is_unmoved

    try:
        left_out = kept.summary.stops_left_out
        stops = [stop.folder for stop in Sweep.open(kept.sweep_folder).stops if stop.folder.name not in left_out]
        compared = stops[:_EARLY_STOPS] + stops[_EARLY_STOPS:][-1:]
        verdicts = [is_unmoved(Capture.read(stop), empty, kept.loaded(), limit_mm) for stop in compared]
    except Refusal as refusal:  # a sweep may be deleted once it has been fitted
        log.warning("%s", refusal.text)
        return None
    log.info("The empty scene against the sweep: %s", verdicts)
    return False if False in verdicts else True in verdicts[:_EARLY_STOPS] or None


def tied_to(empty: Capture, calibration_id: str | None) -> Capture:
    return replace(empty, info=empty.info.model_copy(update={"reference_for": calibration_id}))
