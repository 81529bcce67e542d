"""These functions match a capture's patterns to a calibration's, and check that both come from one rig."""

from dataclasses import replace

import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.derived_frames import DERIVED
from nelu3d.core.errors import Action, Refusal
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.field.response import LinearCapture


def with_shared_patterns(capture: Capture, calibration: Calibration) -> tuple[Capture, Calibration]:
    """The finer patterns count only if the scan and the calibration both have them. The empty scene needs none."""
    summary = calibration.summary
    usual = summary.patterns - summary.finer_patterns
    if summary.finer_patterns and capture.empty and len(capture.empty.patterns) == summary.patterns:
        capture = replace(capture, empty=capture.empty.with_usual_patterns(usual))
    if len(capture.patterns) == summary.patterns:
        return capture.with_usual_patterns(usual) if summary.finer_patterns else capture, calibration
    return capture.without_finer(), calibration.without_finer


def is_of_another_camera(capture: Capture, calibration: Calibration) -> bool:
    """Say whether the sensor's grain differs. Other software may erase it, but in our own frames that is proof."""
    if not calibration.fingerprint or calibration.fingerprint.check(capture.white):
        return False
    if "pixel format" in capture.info.rig and capture.info.rig.items() <= calibration.summary.rig.items():
        raise Refusal(
            "The scan was taken with another camera than the calibration: its sensor's grain is not the same.",
            "Use the calibration of the rig that took it. Two rigs of one model cannot share one.",
        )
    return True


def require_same_rig(capture: Capture, calibration: Calibration, name: str = "scan") -> None:
    summary, camera = calibration.summary, calibration.camera
    height, width, bands = np.atleast_3d(capture.white).shape
    if (width, height) != (camera.width, camera.height):
        raise Refusal(
            f"The {name}'s image size is {width} x {height} pixels, but the calibration's is {camera.width} x "
            f"{camera.height}.",
            "Scan with the camera settings of the sweep, or calibrate again.",
            Action.calibrate,
        )
    if len(capture.patterns) != summary.patterns:
        raise Refusal(
            f"The {name} has {len(capture.patterns)} pattern images, but the calibration has {summary.patterns}.",
            "Restore any missing file, or use the calibration that was made with these patterns.",
        )
    to_be_merged = calibration.response.band_weights.size and not isinstance(capture, LinearCapture)
    if bands != (3 if to_be_merged else summary.channels // summary.patterns):
        ours, theirs = ("mono", "colour") if bands == 1 else ("colour", "mono")
        raise Refusal(f"The {name} is in {ours}, but the calibration is in {theirs}.", "Use the sweep's pixel format.")
    if capture.info.pattern_set and summary.pattern_set not in (None, capture.info.pattern_set):
        raise Refusal(
            f"The {name} used the patterns {capture.info.pattern_set}, but the calibration used {summary.pattern_set}.",
            "Use the calibration that was made with the same patterns.",
        )
    if (DERIVED in capture.info.rig) != (DERIVED in summary.rig):
        lacking, having = (f"The {name}", "the sweep") if DERIVED in capture.info.rig else ("The sweep", f"the {name}")
        raise Refusal(
            f"{lacking} has no white.png, nor a white image in TIFF, BMP or JPEG, but {having} has.",
            "Restore the missing file, or leave it out of both.",
        )
    # Older files, and those of other software, name nothing and so contradict nothing.
    differences = [
        f"its {fact} is {value}, but the calibration's is {summary.rig[fact]}"
        for fact, value in capture.info.rig.items()
        if summary.rig.get(fact, value) != value
    ]
    if differences:
        raise Refusal(
            f"The {name} was not taken with the rig and patterns of this calibration: {'; '.join(differences)}.",
            "Use the calibration that was in use when it was taken.",
        )
