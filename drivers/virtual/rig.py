"""The virtual rig and its devices add timing and failures to the simulated world. They take no wall time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from nelu3d.core.board import Board
from nelu3d.core.errors import DeviceError
from nelu3d.core.progress import Progress
from nelu3d.drivers.camera.contract import CameraInfo
from nelu3d.drivers.projector.contract import ScreenMode
from nelu3d.drivers.stage.contract import require_homed, require_one_turn, require_within
from nelu3d.drivers.virtual.sensor import count_levels
from nelu3d.drivers.virtual.world import World
from nelu3d.profiles.virtual import VirtualSettings

_EXPOSURE_LIMITS_US = (20.0, 2e6)
_MAX_GAIN_DB = 24.0
_TRANSFER_S = 0.012  # of one untriggered frame
_FLASH_GAP_S = 50e-6
_STAGE_MM_S = 25.0
_TABLE_DEG_S = 30.0
_SETTLE_S = 0.2


class _Device:
    name: str

    def __init__(self, world: World) -> None:
        self._world, self._clock = world, world.clock
        self._plugged = True

    def unplug(self) -> None:
        self._plugged = False

    def plug(self) -> None:
        self._plugged = True

    def close(self) -> None:
        """Nothing is held, so the same bench can be opened again."""

    def _require_link(self) -> None:
        if not self._plugged:
            raise DeviceError(f"The virtual {self.name} is unplugged.", "Plug it in again.")


class VirtualScreen(_Device):
    name = "projector"

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._timeline: list[tuple[float, np.ndarray | None]] = [(-math.inf, None)]  # when each image lights up

    @property
    def mode(self) -> ScreenMode:
        settings = self._world.settings
        return ScreenMode(
            f"virtual-{settings.kind}", settings.projector_width, settings.projector_height, settings.refresh_hz
        )

    def show(self, image: np.ndarray) -> None:
        self._require_link()
        self._world.check_image(image)
        frame_s = 1 / self._world.settings.refresh_hz
        self._clock.sleep(frame_s - self._clock.now() % frame_s)
        now_s = self._clock.now()
        while len(self._timeline) > 1 and self._timeline[1][0] <= now_s:
            del self._timeline[0]
        self._timeline.append((now_s + self._world.settings.lag_frames * frame_s, image.copy()))

    def unplug(self) -> None:
        super().unplug()
        self._timeline = [(-math.inf, None)]

    def light(self, start_s: float, end_s: float) -> Iterator[tuple[np.ndarray | None, float, float]]:
        """Yield each image that shines during this time, with its start and duration."""
        ends = [begin_s for begin_s, _ in self._timeline[1:]] + [math.inf]
        for (begin_s, image), until_s in zip(self._timeline, ends, strict=True):
            begin_s, until_s = max(begin_s, start_s), min(until_s, end_s)
            if until_s - begin_s > 1e-9:
                yield image, begin_s, until_s - begin_s


@dataclass(frozen=True, eq=False)
class Flash:
    image: np.ndarray
    start_s: float
    duration_s: float


def spiral_film(settings: VirtualSettings) -> np.ndarray:
    """Return a colour slide whose hue circles along the baseline while its green climbs."""
    width, height, angle = settings.projector_width, settings.projector_height, np.radians(settings.baseline_deg)
    y, x = np.mgrid[:height, :width]
    along = x * np.cos(angle) + y * np.sin(angle)
    climb = (along - along.min()) / np.ptp(along)
    phase = 2 * np.pi * 20 * climb
    return np.rint(np.dstack([135 + 120 * np.sin(phase), 30 + 225 * climb, 135 + 120 * np.cos(phase)])).astype(np.uint8)


class VirtualStrobe(_Device):
    name = "projector"

    def __init__(self, world: World, film: np.ndarray | None) -> None:
        super().__init__(world)
        self.film = spiral_film(world.settings) if film is None else film
        world.check_image(self.film)
        self._white = np.full(self.film.shape[:2], 255, np.uint8)
        self._flashes: Iterator[Flash] = iter(())

    def fire(self, pairs: int, exposure_us: float, period_us: float = 0) -> None:
        self._require_link()
        start_s, flash_s = self._clock.now(), exposure_us * 1e-6
        step_s = flash_s + _FLASH_GAP_S
        if 0 < period_us * 1e-6 < 2 * step_s:
            raise DeviceError(
                f"Two flashes of {exposure_us:.0f} us do not fit in a period of {period_us:.0f} us.",
                "Lower the rate or shorten the exposure.",
            )
        if pairs > 1:  # as if the controller also let the object go
            self._world.released_s = start_s
        period_s = period_us * 1e-6 or 2 * step_s
        self._flashes = (
            Flash(image, start_s + pair * period_s + second * step_s, flash_s)
            for pair in range(pairs)
            for second, image in enumerate((self.film, self._white))
        )

    def off(self) -> None:
        self.close()
        self._require_link()

    def close(self) -> None:
        self._flashes = iter(())

    def next_flash(self) -> Flash | None:
        return next(self._flashes, None) if self._plugged else None


class VirtualCamera(_Device):
    name = "camera"

    def __init__(self, world: World, projector: VirtualScreen | VirtualStrobe) -> None:
        super().__init__(world)
        self._projector = projector
        self._exposure_s, self._gain_db = 0.01, 0.0
        self.frame_times_s: list[float] = []  # the middle of each frame of the last grab, for `truth`

    @property
    def info(self) -> CameraInfo:
        settings = self._world.settings
        pixel_format = f"{'RGB' if settings.colour else 'Mono'}{settings.bits}"
        region = (0, 0, settings.width, settings.height)
        serial = f"virtual-{settings.seed}"
        model, levels = "Virtual webcam" if settings.webcam else "Virtual camera", count_levels(settings)
        return CameraInfo(model, serial, region, pixel_format, *levels, _EXPOSURE_LIMITS_US, not settings.webcam)

    def set_exposure(self, exposure_us: float) -> float:
        self._require_link()
        taken_us = float(np.clip(round(exposure_us), *_EXPOSURE_LIMITS_US))
        self._exposure_s = taken_us * 1e-6
        return taken_us

    def set_gain(self, gain_db: float) -> float:
        self._require_link()
        self._gain_db = float(np.clip(round(gain_db, 1), 0, _MAX_GAIN_DB))
        return self._gain_db

    def grab(self, progress: Progress | None = None) -> np.ndarray:
        self._require_link()
        start_s, exposure_s = self._clock.now(), self._exposure_s
        if isinstance(self._projector, VirtualScreen):
            first, *rest = (self._world.expose(*part) for part in self._projector.light(start_s, start_s + exposure_s))
            wells = sum(rest, first)
        else:
            wells = self._world.expose(None, start_s, exposure_s)
        self.frame_times_s = [start_s + exposure_s / 2]
        self._clock.sleep(exposure_s + _TRANSFER_S)
        return self._world.read_out(wells, self._gain_db)

    def grab_triggered(self, count: int, fire: Callable[[], None]) -> Iterator[np.ndarray]:
        self._require_link()
        strobe = self._projector
        if not isinstance(strobe, VirtualStrobe):
            raise DeviceError("Nothing is wired to the virtual camera's trigger.", "Use the analog virtual rig.")
        strobe.close()  # earlier flashes came before the camera was armed
        self.frame_times_s = []
        fire()
        for index in range(count):
            self._require_link()
            flash = strobe.next_flash()
            if flash is None:
                raise DeviceError(
                    f"The camera got {index} of {count} triggers.", "Check the strobe and its trigger cable."
                )
            lit_s = min(flash.duration_s, self._exposure_s)
            wells = self._world.expose(flash.image, flash.start_s, lit_s)
            if self._exposure_s > lit_s + 1e-6:
                wells += self._world.expose(None, flash.start_s + lit_s, self._exposure_s - lit_s)
            self.frame_times_s.append(flash.start_s + lit_s / 2)
            self._clock.sleep(flash.start_s + self._exposure_s - self._clock.now())
            yield self._world.read_out(wells, self._gain_db)


class _Axis(_Device, ABC):
    homed = False

    def home(self, progress: Progress) -> None:
        self._travel(0, progress)
        self.homed = True

    def stop(self) -> None:
        """A move takes no wall time, so there is never one to halt."""

    def unplug(self) -> None:
        super().unplug()
        self.homed = False

    @abstractmethod
    def _travel(self, position: float, progress: Progress) -> None: ...


class VirtualStage(_Axis):
    name = "stage"

    @property
    def travel_mm(self) -> float:
        return self._world.settings.travel_mm

    def move_to(self, position_mm: float, progress: Progress) -> float:
        self._require_link()
        require_within(position_mm, self.travel_mm)
        require_homed(self.homed, self.name)
        self._travel(position_mm, progress)
        return self.position_mm()

    def position_mm(self) -> float:
        self._require_link()
        return self._world.stage_mm

    def _travel(self, position_mm: float, progress: Progress) -> None:
        distance_mm = abs(position_mm - self.position_mm()) / self._world.settings.scale
        self._clock.sleep(distance_mm / _STAGE_MM_S + _SETTLE_S, progress)
        self._world.stage_mm = float(position_mm)


class VirtualTurntable(_Axis):
    """This is the stand itself, which is round and plain, so that only the object on it is seen to turn."""

    name = "turntable"
    keeps_zero = True

    def turn_to(self, angle_deg: float, progress: Progress) -> float:
        self._require_link()
        require_one_turn(angle_deg)
        require_homed(self.homed, self.name)
        self._travel(angle_deg, progress)
        return self.angle_deg()

    def angle_deg(self) -> float:
        self._require_link()
        return self._world.table_deg

    def _travel(self, angle_deg: float, progress: Progress) -> None:
        self._clock.sleep(abs(angle_deg - self.angle_deg()) / _TABLE_DEG_S + _SETTLE_S, progress)
        self._world.table_deg = float(angle_deg)


class VirtualRig(World):
    def __init__(self, settings: VirtualSettings, board: Board | None = None, film: np.ndarray | None = None) -> None:
        """`film` is the analog projector's slide, by default a colour spiral."""
        super().__init__(settings, board)
        self.projector = VirtualStrobe(self, film) if settings.kind == "analog" else VirtualScreen(self)
        self.camera = VirtualCamera(self, self.projector)
        self.stage = VirtualStage(self)
        self.turntable = VirtualTurntable(self)

    def stand_board(self) -> None:
        """Stand the board in the middle of the volume."""
        self.stage_mm = self.settings.travel_mm / 2
        self.mount_board()

    def unplug(self, device: str) -> None:
        """The device raises `DeviceError` until it is plugged in again. A stage then needs homing."""
        getattr(self, device).unplug()

    def plug(self, device: str) -> None:
        getattr(self, device).plug()
