"""The models of a profile's tables are built on these."""

from pydantic import BaseModel, ConfigDict, Field


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class PortSettings(Table):
    usb_serial: str = Field(
        "", description="The device's USB serial number. It survives renumbered ports, and wins over `port`."
    )
    port: str = Field("", description="The port's name, such as COM3 or /dev/ttyUSB0, if there is no serial number.")
