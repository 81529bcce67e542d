"""A user is meant to read these errors. Anything else is a bug and keeps its traceback."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum, auto


class Action(StrEnum):
    """An action is a remedy that nelu3d can carry out. Each front end offers it as a command or a button."""

    calibrate = auto()
    resume_calibration = auto()
    restart_calibration = auto()
    allow_motion = auto()
    capture_empty = auto()
    check = auto()
    restore = auto()
    verify_board = auto()
    verify_flat = auto()
    verify_sphere = auto()
    verify_ball_bar = auto()
    give_diameter = auto()
    give_spacing = auto()
    test_rig = auto()
    new_rig = auto()
    list_scans = auto()
    overwrite = auto()
    restart_sequence = auto()
    stay_in_volume = auto()
    use_preview = auto()
    add_placement = auto()
    state_units = auto()


_IN_PYTHON = {
    Action.calibrate: "To calibrate, call scanner.calibrate().",
    Action.resume_calibration: "To resume, call scanner.calibrate(resume=True).",
    Action.restart_calibration: "To start again, leave out resume=True.",
    Action.allow_motion: "To allow it, call scanner.allow_motion(), or pass an operator that agrees.",
    Action.capture_empty: "To capture the empty scene, call scanner.capture_empty().",
    Action.check: "To run the reference check, call scanner.check().",
    Action.restore: "To restore the calibration with the board, call scanner.restore().",
    Action.verify_board: 'To verify with the board, call scanner.verify("board").',
    Action.verify_flat: 'To verify with the flat, call scanner.verify("flat").',
    Action.verify_sphere: 'To verify with the sphere, call scanner.verify("sphere").',
    Action.verify_ball_bar: 'To verify with the ball bar, call scanner.verify("ball-bar").',
    Action.give_diameter: "To give it, pass diameter_mm.",
    Action.give_spacing: "To give it, pass spacing_mm.",
    Action.test_rig: "To test the rig, call nelu3d.scanner.setup.doctor.examine(scanner).",
    Action.new_rig: "To make a rig, call workspace.create_rig(name, workspace.template(kind)).",
    Action.list_scans: "To list the scans, call workspace.scans().",
    Action.overwrite: "To replace it, pass force=True.",
    Action.restart_sequence: "To replace all the results, pass force=True.",
    Action.stay_in_volume: "To stay inside the volume, leave out extrapolate=True.",
    Action.use_preview: 'To stop at the preview, pass method="preview".',
    Action.add_placement: "To add it, call next_placement() and capture_placement() on scanner.resume_views().",
    Action.state_units: 'To state them, pass units="mm", "cm", "m" or "in".',
}


class Refusal(Exception):
    """The work cannot go on. `cause` says why and `remedy` says what to do; neither names a flag or a button.

    `action` is the remedy as data, or several ways out with the best first. `str()` ends with the Python call for
    each, so whatever is shown in a front end, stored, or quoted in another message must use `text`.
    """

    def __init__(self, cause: str, remedy: str = "", action: Action | Sequence[Action] | None = None) -> None:
        self.cause, self.remedy = cause, remedy
        self.actions = (action,) if isinstance(action, Action) else tuple(action or ())
        super().__init__(cause, remedy, self.actions)

    @property
    def action(self) -> Action | None:
        return self.actions[0] if self.actions else None

    @property
    def text(self) -> str:
        return f"{self.cause} {self.remedy}".strip()

    def within(self, before: str = "", after: str = "") -> "Refusal":
        """Return the same refusal, with a sentence before its cause or after its remedy."""
        return Refusal(f"{before} {self.cause}".strip(), f"{self.remedy} {after}".strip(), self.actions)

    def __str__(self) -> str:
        return " ".join([self.text, *(_IN_PYTHON[action] for action in self.actions)])


class DeviceError(Refusal):
    """A camera, projector or stage is missing, silent or misbehaving."""


class Cancelled(Exception):
    """The user stopped the run."""


@contextmanager
def refusing_unusable_paths() -> Iterator[None]:
    """Even asking whether a path exists fails if its name is too long, or its folder may not be entered."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        fault = error if isinstance(error, OSError) else error.__context__  # as pathlib reports a loop of links
        if not isinstance(fault, OSError) or fault.filename is None:
            raise
        raise Refusal(
            f"Cannot use {fault.filename}: {fault.strerror}.", "Check its name, the disk and its permissions."
        ) from error
