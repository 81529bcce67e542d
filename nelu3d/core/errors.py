"""The errors that a user is meant to read. Anything else is a bug and keeps its traceback."""

from enum import StrEnum, auto


class Action(StrEnum):
    """A remedy that the product can carry out. Each front end offers it in its own way, as a command or a button."""

    calibrate = auto()
    test_rig = auto()
    overwrite = auto()


class Refusal(Exception):
    """The work cannot go on. `cause` says why and `remedy` says what to do; neither names a flag or a button."""

    def __init__(self, cause: str, remedy: str = "", action: Action | None = None) -> None:
        super().__init__(cause, remedy, action)
        self.cause, self.remedy, self.action = cause, remedy, action

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".strip()


class DeviceError(Refusal):
    """A camera, projector or stage is missing, silent or misbehaving."""


class Cancelled(Exception):
    """The user stopped the run."""
