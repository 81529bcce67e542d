"""A camera with its tethering program, which writes each photograph into a folder, slowly and in simulated time."""

import io
from itertools import count

import numpy as np
from PIL import ExifTags, Image

from nelu3d.core.progress import Progress
from nelu3d.drivers.camera.folder import PRESS, FolderCamera
from nelu3d.drivers.clock import SimulatedClock
from nelu3d.profiles.camera import FolderSettings


class Tethered(SimulatedClock):
    """It is the driver's clock too: what it has scheduled happens while the driver sleeps."""

    def __init__(self, folder, scene):
        """`scene` gives the RGB uint8 picture of the moment."""
        super().__init__()
        self.folder, self.scene = folder, scene
        self.tags = {"Model": "EOS 2000D", "ExposureTime": 0.25, "ISOSpeedRatings": 100, "FocalLength": 35.0}
        self.presses = 0
        self._numbers, self._scheduled, self._random = count(), [], np.random.default_rng(0)
        folder.mkdir(exist_ok=True)
        (folder / "first.jpg").write_bytes(self.photograph())

    def open(self, **settings):
        return FolderCamera(FolderSettings(folder=self.folder, **settings), self)

    def photograph(self, kind="JPEG"):
        exif, file = Image.Exif(), io.BytesIO()
        for name, value in self.tags.items():
            (exif if name == "Model" else exif.get_ifd(ExifTags.IFD.Exif))[ExifTags.Base[name]] = value
        scene = self.scene()
        grainy = (scene + self._random.normal(0, 0.6, scene.shape)).clip(0, 255).round().astype(np.uint8)
        Image.fromarray(grainy).save(file, kind, exif=exif.tobytes(), quality=97)
        return file.getvalue()

    def write(self, after_s, name, data):
        self._scheduled.append((self.now() + after_s, self.folder / name, data))

    def press(self):
        """The file stalls half written, for longer than the driver's quiet time."""
        data, name = self.photograph(), f"IMG_{next(self._numbers):04d}.JPG"
        self.presses += 1
        self.write(0.5, name, data[: len(data) * 3 // 4])
        self.write(1.5, name, data)

    def obliging(self):
        """A progress whose reader presses the shutter when asked."""
        return Progress(lambda step: step.task == PRESS and not step.done and self.press())

    def sleep(self, seconds, progress=None):
        super().sleep(seconds, progress)
        for due in [each for each in self._scheduled if each[0] <= self.now()]:
            self._scheduled.remove(due)
            due[1].parent.mkdir(exist_ok=True)
            due[1].write_bytes(due[2])
