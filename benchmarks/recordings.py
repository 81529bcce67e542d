"""Rendered sweeps and scans, and the calibrations fitted to them. All are kept in the user's cache folder."""

import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from nelu3d.calibration.fit import fit_sweep
from nelu3d.core.board import Board
from nelu3d.core.capture import Capture, CaptureInfo
from nelu3d.core.files import atomic
from nelu3d.core.sweep import Stop, write_camera, write_stops
from nelu3d.drivers.virtual.optics import ProjectorLens, true_camera
from nelu3d.drivers.virtual.sensor import Sensor, count_levels
from nelu3d.drivers.virtual.world import World
from nelu3d.profiles.patterns import PatternSettings
from nelu3d.profiles.virtual import VirtualSettings
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.settings import Coordinates
from nelu3d.scanner.patterns import make_patterns, thorough_patterns
from nelu3d.scanner.patterns.conditions import measure_conditions
from nelu3d.scanner.patterns.families import single_wave
from nelu3d.scanner.patterns.optimise import optimise_patterns
from nelu3d.scanner.patterns.sets import MIN_PERIOD_PX, paint, stripe_index

ROOT = Path(__file__).parent.parent
Images = tuple[np.ndarray, ...]
THOROUGH = "thorough-23"
_FINEST_PERIOD_PX = 5.5  # of the camera, about what a calibration chooses


@dataclass(frozen=True)
class Setup:
    """A rig with its patterns and its sweep."""

    kind: str
    patterns: str  # a family and a count, as in "gray-11"; "optimised-3" is made for the rig; "@60" sets the stripes
    width: int
    stops: int = 12
    coordinates: Coordinates | None = None

    @property
    def settings(self) -> VirtualSettings:
        return VirtualSettings(kind=self.kind, width=self.width, height=self.width * 3 // 4)

    @property
    def finest_period_px(self) -> float:
        """Of a thorough scan, in projector pixels."""
        ratio = ProjectorLens(self.settings).focal_px / true_camera(self.settings).focal_px
        return max(_FINEST_PERIOD_PX * ratio, MIN_PERIOD_PX)

    def positions_mm(self) -> np.ndarray:
        return np.linspace(self.settings.near_mm, self.settings.far_mm, self.stops)


@dataclass(frozen=True, eq=False)
class Truth:
    depth_mm: np.ndarray  # of the object; NaN elsewhere
    normals: np.ndarray
    measurable: np.ndarray
    everything_mm: np.ndarray  # with the stand, table and wall


class Studio(World):
    """A bench that takes whole captures."""

    def take(self, images: Images) -> Capture:
        """Each frame is exposed for one frame of the projector."""
        exposure_us, (black_level, clip_level) = 1e6 / self.settings.refresh_hz, count_levels(self.settings)
        slides = np.full_like(images[0], 255), np.zeros_like(images[0]), *images
        white, black, *patterns = (self.photograph(slide, exposure_us) for slide in slides)
        info = CaptureInfo(exposure_us=exposure_us, black_level=black_level, clip_level=clip_level)
        return Capture(white, tuple(patterns), black, info=info)

    def start_afresh(self) -> None:
        """Keep the traced scene, but draw the same noise whatever was rendered before."""
        self._sensor = Sensor(self.settings.seed)

    def everything_mm(self) -> np.ndarray:
        return self._transport(0).centres.points[2].reshape(self.settings.height, -1)

    def stand_board(self, position_mm: float) -> None:
        self.stage_mm = position_mm
        self.mount_board()


@cache
def _digest_of(*packages: str) -> str:
    files = sorted(path for package in packages for path in (ROOT / package).rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def kept(name: str, depends_on: object, make: Callable[[Path], object]) -> Path:
    """A cached file or folder. It is made again when `depends_on` or the renderer's source changes."""
    folder = Path(os.environ.get("NELU3D_BENCHMARK_CACHE") or user_cache_path("nelu3d", False) / "benchmarks")
    key = hashlib.sha256(repr((depends_on, _digest_of("drivers/virtual"))).encode()).hexdigest()[:16]
    path = folder / f"{key}-{name}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f"{key}.lock"):
        if not path.exists():
            with atomic(path) as draft:
                make(draft)
    return path


def kept_arrays(name: str, depends_on: object, make: Callable[[], dict]) -> dict[str, np.ndarray]:
    def save(path: Path) -> None:
        with path.open("wb") as file:
            np.savez(file, **make())

    with np.load(kept(f"{name}.npz", depends_on, save)) as arrays:
        return dict(arrays)


@cache
def images_of(setup: Setup) -> Images:
    size = setup.settings.projector_width, setup.settings.projector_height
    family, count, stripes = re.fullmatch(r"(.+)-(\d+)(?:@(\d+))?", setup.patterns).groups()
    if family == "speckle":
        noise = np.random.default_rng(0).standard_normal((int(count), *size[::-1]))
        return tuple(np.uint8(np.clip(128 + 1500 * cv2.GaussianBlur(plane, (0, 0), 6), 0, 255)) for plane in noise)
    if family == "thorough":
        stripes = min(PatternSettings().periods, size[0] / setup.finest_period_px / 2)
        return thorough_patterns(PatternSettings(stripes=stripes), *size, setup.finest_period_px).images
    if family == "steps":
        waves = [single_wave(setup.finest_period_px, size[0], step / int(count)) for step in range(int(count))]
        return paint(np.array(waves), stripe_index(*size, 0))
    if family == "optimised":
        return _optimised(Setup(setup.kind, "waves-3", setup.width), int(count))
    settings = PatternSettings(family=family, count=int(count), **({"stripes": int(stripes)} if stripes else {}))
    return make_patterns(settings, *size).images


def _optimised(calibrated: Setup, count: int) -> Images:
    """What `nelu3d patterns optimise` gives once the rig has been calibrated."""

    def design() -> dict:
        shown = images_of(calibrated)
        conditions = measure_conditions(calibration_of(calibrated), sweep_of(calibrated), shown, angle_deg=0)
        return {"images": optimise_patterns(*shown[0].shape[::-1], count, conditions).images}

    return tuple(kept_arrays("patterns", (calibrated, count, _digest_of("scanner/patterns")), design)["images"])


def fingerprint(setup: Setup) -> tuple:
    return setup.settings, hashlib.sha256(b"".join(image.tobytes() for image in images_of(setup))).hexdigest()


def sweep_of(setup: Setup) -> Path:
    """With the true intrinsics, which every system is given."""

    def record(folder: Path) -> None:
        studio, stops = Studio(setup.settings), []
        folder.mkdir()
        for index, position_mm in enumerate(setup.positions_mm().tolist()):
            studio.stand_board(position_mm)
            stops.append(Stop(folder / f"{index:03d}", position_mm))
            studio.take(images_of(setup)).write(stops[-1].folder)
        studio.board.write(folder / "board.json")
        write_stops(folder, stops)
        write_camera(folder, studio.camera_model)

    return kept("sweep", (fingerprint(setup), setup.stops), record)


def poses_of(setup: Setup) -> Path:
    """A chessboard propped by hand, with no intrinsics."""

    def record(folder: Path) -> None:
        studio = Studio(setup.settings, Board(type="chessboard", columns=11, rows=8, square_mm=18))
        folder.mkdir()
        for index, offset_mm in enumerate(np.linspace(-45, 45, setup.stops).tolist()):
            side = 2.4 * index
            centre_px = (0.5 + 0.08 * np.array([np.cos(side + 1), np.sin(side + 1)])) * setup.width * (1, 0.75)
            studio.prop_board(centre_px, offset_mm, np.degrees(side), 22)
            studio.take(images_of(setup)).write(folder / f"{index:03d}")
        studio.board.write(folder / "board.json")

    return kept("poses", (fingerprint(setup), setup.stops), record)


def calibration_file(setup: Setup) -> Path:
    sweep = sweep_of(setup)
    depends_on = sweep.name, setup.coordinates, _digest_of("calibration", "reconstruction")
    return kept("fitted.nelu", depends_on, lambda path: fit_sweep(sweep, None, "cpu", setup.coordinates).save(path))


@lru_cache(2)
def calibration_of(setup: Setup) -> Calibration:
    return Calibration.load(calibration_file(setup))


@lru_cache(6)
def _staged(settings: VirtualSettings, scene: str) -> Studio:
    """`scene` is one of the virtual rig's, or "board@" and a position of the stage."""
    studio = Studio(settings)
    name, _, position_mm = scene.partition("@")
    studio.stand_board(float(position_mm)) if position_mm else studio.place(name)
    return studio


def scan_folder(setup: Setup, scene: str) -> Path:
    def record(folder: Path) -> None:
        studio = _staged(setup.settings, scene)
        capture = studio.take(images_of(setup))
        studio.start_afresh()
        capture.write(folder)

    return kept("scan", (fingerprint(setup), scene), record)


def truth_of(setup: Setup, scene: str) -> Truth:
    def trace() -> dict:
        studio = _staged(setup.settings, scene)
        truth = studio.truth()
        measurable = truth.measurable
        if "@" in scene:  # the board is judged on its white middle, inside the volume or not
            measurable, (height, width) = np.zeros_like(measurable), measurable.shape
            measurable[height * 3 // 10 : height * 7 // 10, width * 3 // 10 : width * 7 // 10] = True
        return vars(Truth(truth.depth_mm, truth.normals, measurable, studio.everything_mm()))

    return Truth(**kept_arrays("truth", (setup.settings, scene), trace))
