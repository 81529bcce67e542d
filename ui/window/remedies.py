"""The button that the window offers for an action. Those that have none are things to type, or do not arise here."""

from nelu3d.core.errors import Action
from nelu3d.metrology.artefacts.kinds import Artefact


def name_of(artefact: Artefact) -> str:
    return artefact.replace("-", " ")


BUTTONS = {
    Action.calibrate: "Recalibrate",
    Action.resume_calibration: "Resume the calibration",
    Action.restart_calibration: "Start again",
    Action.capture_empty: "Capture the empty scene",
    Action.test_rig: "Test the rig",
    Action.new_rig: "New rig",
    Action.check: "Check now",
    Action.restore: "Restore with the board",
    Action.restart_sequence: "Reconstruct afresh",
    Action.stay_in_volume: "Stay inside the volume",
    **{each.verifying: f"Verify the {name_of(each)}" for each in Artefact},
}
