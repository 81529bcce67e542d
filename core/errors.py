"""The errors that a user is meant to read. Anything else is a bug and keeps its traceback."""


class Refusal(Exception):
    """The work cannot go on. The message names the cause and then says what to do."""


class DeviceError(Refusal):
    """A camera, projector or stage is missing, silent or misbehaving."""


class Cancelled(Exception):
    """The user stopped the run."""
