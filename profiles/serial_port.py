"""How a profile names a serial device."""

from pydantic import BaseModel, ConfigDict, Field


class DeviceSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class PortSettings(DeviceSettings):
    usb_serial: str = Field(
        "", description="The device's USB serial number. It survives renumbered ports, and wins over `port`."
    )
    port: str = Field("", description="The port's name, such as COM3 or /dev/ttyUSB0, if there is no serial number.")
