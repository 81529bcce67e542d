"""This opens the devices that a profile names. Each opens when it is first needed, since a scan needs no stage."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from nelu3d.core.errors import DeviceError, Refusal
from nelu3d.drivers.camera.contract import Camera
from nelu3d.drivers.clock import Clock, RealClock
from nelu3d.drivers.projector.contract import Projector, StrobeProjector
from nelu3d.drivers.serial_ports import same_port
from nelu3d.drivers.stage.contract import Stage, Turntable
from nelu3d.profiles.projector import ScreenSettings
from nelu3d.profiles.rig import RigProfile

if TYPE_CHECKING:
    from nelu3d.drivers.virtual.rig import VirtualRig

DeviceName = Literal["camera", "projector", "stage", "turntable"]
DEVICES: tuple[DeviceName, ...] = ("camera", "projector", "stage")
Prompt = Callable[[str], None]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DeviceState:
    name: DeviceName
    connected: bool
    detail: str  # what the device is, or what is wrong and what to do


class Devices:
    """This holds a rig's camera, projector, stage and turntable.

    `openers` says how each device is opened. `virtual` is the simulated bench, if the devices stand on one.
    """

    def __init__(
        self, openers: dict[DeviceName, Callable[[], Any]], clock: Clock, virtual: "VirtualRig | None" = None
    ) -> None:
        self._openers = openers
        self._open: dict[DeviceName, Any] = {}
        self.clock = clock
        self.virtual = virtual

    @property
    def camera(self) -> Camera:
        return self._device("camera")

    @property
    def projector(self) -> Projector:
        return self._device("projector")

    @property
    def stage(self) -> Stage:
        return self._device("stage")

    @property
    def turntable(self) -> Turntable:
        return self._device("turntable")

    def connect(self, names: Iterable[DeviceName] = DEVICES) -> list[DeviceState]:
        """Try every device, whatever happens to the others. It leaves the light off and the gain at 0."""
        states = []
        for name in names:
            try:
                states.append(DeviceState(name, True, self._probe(name)))
            except Refusal as error:
                self.disconnect([name])
                states.append(DeviceState(name, False, error.text))
            log.info("%s: %s", name, states[-1].detail)
        return states

    def require(self, names: Iterable[DeviceName]) -> None:
        """Open those that are not yet open, or raise one error that lists every failure."""
        states = self.connect([name for name in names if name not in self._open])
        if faults := [state.detail for state in states if not state.connected]:
            raise DeviceError("\n".join(faults))

    def halt(self) -> None:
        """Stop the motors and any flashes. This is safe from any thread, opens nothing and raises nothing."""
        for name in ("stage", "turntable"):
            if axis := self._open.get(name):
                _attempt(f"stop the {name}", axis.stop)
        projector = self._open.get("projector")
        if isinstance(projector, StrobeProjector):
            _attempt("turn off the strobe", projector.off)

    def darken(self) -> None:
        """Turn the light off. A projector that does not answer is closed, to open afresh when it is next needed."""
        try:
            if "projector" in self._open:
                self._light_off()
        except Refusal as error:
            log.warning("Could not turn off the light: %s", error)
            self.disconnect(["projector"])

    def disconnect(self, names: Iterable[DeviceName] | None = None) -> None:
        """Close these devices, or all. A device opens afresh when it is next needed."""
        for name in list(self._open) if names is None else names:
            device = self._open.pop(name, None)
            if device and not self.virtual:  # simulated devices last as long as their bench
                _attempt(f"close the {name}", device.close)

    def _device(self, name: DeviceName) -> Any:
        if name not in self._open:
            self._open[name] = self._openers[name]()
        return self._open[name]

    def _light_off(self) -> None:
        projector = self.projector
        if isinstance(projector, StrobeProjector):
            projector.off()
        else:
            projector.show(np.zeros((projector.mode.height, projector.mode.width), np.uint8))

    def _probe(self, name: DeviceName) -> str:
        """Have the device answer, since its cable may have been pulled since it opened, and describe it."""
        if name == "camera":
            self.camera.set_gain(0)
            info = self.camera.info
            return f"{info.model} {info.serial}, {info.region[2]} x {info.region[3]}, {info.pixel_format}"
        if name == "stage":
            if name in self._open and not self.stage.homed:  # it has no position to ask for, and none to lose
                self.disconnect([name])
            place = f"at {self.stage.position_mm():.2f} mm" if self.stage.homed else "not homed yet"
            return f"{self.stage.travel_mm:g} mm of travel, {place}"
        if name == "turntable":
            return f"at {self.turntable.angle_deg():.1f} degrees" if self.turntable.homed else "not homed yet"
        self._light_off()
        if isinstance(self.projector, StrobeProjector):
            return "strobe controller"
        mode = self.projector.mode
        return f"{mode.monitor}, {mode.width} x {mode.height} at {mode.refresh_hz:.4g} Hz"


def _attempt(what: str, action: Callable[[], None]) -> None:
    """Log a failure while clearing up. A dead device must not hide the first error or keep the others running."""
    try:
        action()
    except Refusal as error:
        log.warning("Could not %s: %s", what, error)


def open_devices(profile: RigProfile, prompt: Prompt, film: np.ndarray | None = None) -> Devices:
    """`prompt` asks the person to move a hand-moved stage, and returns when that is done.

    `film` is the slide in a virtual analog projector.
    """
    if profile.virtual:
        from nelu3d.drivers.virtual.rig import VirtualRig

        return _open_virtual(VirtualRig(profile.virtual, profile.board, film))

    def camera() -> Camera:
        from nelu3d.drivers.camera.connect import open_camera

        assert profile.camera
        return open_camera(profile.camera, devices.clock)

    def projector() -> Projector:
        from nelu3d.drivers.projector.screen import open_screen
        from nelu3d.drivers.projector.strobe import open_strobe

        settings = profile.projector
        assert settings
        return open_screen(settings) if isinstance(settings, ScreenSettings) else open_strobe(settings)

    def stage() -> Stage:
        from nelu3d.drivers.stage.connect import open_stage

        assert profile.stage
        free_shared_port("turntable")
        return open_stage(profile.stage, prompt)

    def turntable() -> Turntable:
        from nelu3d.drivers.stage.connect import open_turntable

        assert profile.turntable
        free_shared_port("stage")
        return open_turntable(profile.turntable, prompt)

    def free_shared_port(holder: DeviceName) -> None:
        """One controller may drive both axes. They are never needed together."""
        if same_port(profile.stage, profile.turntable):
            devices.disconnect([holder])

    devices = Devices({"camera": camera, "projector": projector, "stage": stage, "turntable": turntable}, RealClock())
    return devices


def _open_virtual(bench: "VirtualRig") -> Devices:
    def stage() -> Stage:
        bench.stage.position_mm()  # like a real one, it cannot be opened while it is unplugged
        return bench.stage

    def turntable() -> Turntable:
        bench.turntable.angle_deg()
        return bench.turntable

    return Devices(
        {"camera": lambda: bench.camera, "projector": lambda: bench.projector, "stage": stage, "turntable": turntable},
        bench.clock,
        bench,
    )
