"""Each action as the command or the flag that carries it out."""

from collections.abc import Iterable

from nelu3d.core.errors import Action, Refusal

Offers = dict[str, tuple[Action, ...]]  # for each warning, the ways out of it

_SENTENCES = {
    Action.calibrate: "To calibrate: nelu3d calibrate --rig {rig}",
    Action.resume_calibration: "To resume: nelu3d calibrate --rig {rig} --resume",
    Action.restart_calibration: "To start again, without --resume: nelu3d calibrate --rig {rig}",
    Action.allow_motion: "To agree in advance, add --yes",
    Action.capture_empty: "To capture the empty scene: nelu3d calibrate --rig {rig} --empty-only",
    Action.check: "To run the reference check: nelu3d check --rig {rig}",
    Action.restore: "To restore the calibration with the board: nelu3d restore --rig {rig}",
    Action.verify_board: "To verify with the board: nelu3d verify --rig {rig} --artefact board",
    Action.verify_flat: "To verify with the flat: nelu3d verify --rig {rig} --artefact flat",
    Action.verify_sphere: "To verify with the sphere: nelu3d verify --rig {rig} --artefact sphere",
    Action.verify_ball_bar: "To verify with the ball bar: nelu3d verify --rig {rig} --artefact ball-bar",
    Action.give_diameter: "To give it, add --diameter-mm",
    Action.give_spacing: "To give it, add --spacing-mm",
    Action.test_rig: "To test the rig: nelu3d doctor --rig {rig}",
    Action.new_rig: "To make a rig: nelu3d rig new NAME",
    Action.list_scans: "To list the scans: nelu3d scans list",
    Action.overwrite: "To replace it, add --force",
    Action.restart_sequence: "To replace all the results, add --force",
    Action.stay_in_volume: "To stay inside the volume, leave out --extrapolate",
    Action.use_preview: "To stop at the preview, add --method preview",
    Action.add_placement: "To add it to a scan: nelu3d scan --rig {rig} --add-to SCAN",
    Action.state_units: "To state them, add --units with mm, cm, m or in",
}


class Remedies:
    """This knows the rig that the running command was given, so that a command can be copied as it stands."""

    def __init__(self) -> None:
        self.note_rig(None)

    def note_rig(self, rig: str | None) -> str | None:
        self.rig = quote(rig or "RIG")
        return rig

    def offering(self, text: str, actions: Iterable[Action]) -> str:
        """One command follows the text on its line. Several get a line each."""
        offers = [_SENTENCES[action].format(rig=self.rig) for action in actions]
        return ("\n  " if len(offers) > 1 else " ").join([text, *offers])

    def explain(self, refusal: Refusal) -> str:
        return self.offering(refusal.text, refusal.actions)


def quote(argument: str) -> str:
    """Double quotes are the one form that every shell reads."""
    return f'"{argument}"' if any(not (letter.isalnum() or letter in "-_./\\:") for letter in argument) else argument


REMEDIES = Remedies()  # one command runs at a time
