"""Sweeps and scans recorded straight from the virtual rig, with no acquisition in between."""

import numpy as np

from nelu3d.core.capture import Capture, CaptureInfo
from nelu3d.core.sweep import Stop, write_camera, write_stops
from nelu3d.drivers.virtual.rig import VirtualRig
from nelu3d.profiles.patterns import PatternSettings
from nelu3d.profiles.virtual import VirtualSettings
from nelu3d.reconstruction.compute import devices
from nelu3d.reconstruction.compute.arrays import NumpyArrays, TorchArrays
from nelu3d.reconstruction.sdf import optimising
from nelu3d.scanner.patterns import make_patterns, thorough_patterns


def thorough(width, height):
    """The finest wave spans between five and six pixels of the small camera."""
    return thorough_patterns(PatternSettings(stripes=32), width, height, 18).images


class Bench:
    def __init__(self, patterns=None, board=None, **settings):
        """`patterns` are settings, or a function from the projector's width and height to images."""
        self.rig = VirtualRig(VirtualSettings(**{"width": 400, "height": 300, **settings}), board)
        size = self.rig.settings.projector_width, self.rig.settings.projector_height
        patterns = patterns or PatternSettings(family="mixed")
        self.patterns = patterns(*size) if callable(patterns) else make_patterns(patterns, *size).images
        self.photographs = 0

    def capture(self, frames=1.0):
        exposure_us = frames * 1e6 / self.rig.settings.refresh_hz

        def photograph(image):
            self.photographs += 1
            return self.rig.photograph(image, exposure_us, 0, self.photographs * 0.37)

        white = np.full_like(self.patterns[0], 255)
        info = CaptureInfo(exposure_us=exposure_us, clip_level=self.rig.camera.info.clip_level)
        return Capture(photograph(white), tuple(map(photograph, self.patterns)), photograph(0 * white), info=info)

    def sweep(self, folder, stops=7, before_stop=lambda index: None):
        settings, recorded = self.rig.settings, []
        self.rig.mount_board()
        for index, position_mm in enumerate(np.linspace(settings.near_mm, settings.far_mm, stops).tolist()):
            before_stop(index)
            self.rig.stage_mm = position_mm
            recorded.append(Stop(folder / f"{index:03d}", position_mm))
            self.capture().write(recorded[-1].folder)
        settings.board.write(folder / "board.json")
        write_stops(folder, recorded)
        write_camera(folder, self.rig.camera_model)
        return folder

    def poses(self, folder, count, places=None):
        """Propped by hand, with no camera file. `places` are of the board's middle, as shares of the image."""
        size = self.rig.settings.width, self.rig.settings.height
        for index, offset_mm in enumerate(np.linspace(-40, 40, count)[np.argsort(np.arange(count) * 0.62 % 1)]):
            side = 2.4 * index
            place = places[index] if places else 0.5 + 0.06 * np.array([np.cos(side + 1), np.sin(side + 1)])
            self.rig.prop_board(np.multiply(place, size), offset_mm, np.degrees(side), 22)
            self.capture().write(folder / f"{index:03d}")
        self.rig.board.write(folder / "board.json")
        return folder

    def scan(self, scene, frames=1.0, with_empty=True):
        self.rig.clear()
        empty = self.capture(frames) if with_empty else None
        self.rig.place(scene)
        capture = self.capture(frames)
        return Capture(capture.white, capture.patterns, capture.black, empty=empty, info=capture.info)

    def score(self, result):
        """Coverage, mean error in mm at scale 1, and the share of points that lie off the object."""
        truth, measured = self.rig.truth(), np.isfinite(result.depth_mm)
        error = np.abs(result.depth_mm - truth.depth_mm) / self.rig.settings.scale
        scored = measured & truth.measurable
        return scored.sum() / truth.measurable.sum(), error[scored].mean(), 1 - (error[measured] < 2).mean()

    def within_two_sigmas(self, result):
        truth = self.rig.truth()
        scored = truth.measurable & np.isfinite(result.depth_mm)
        return (np.abs(result.depth_mm - truth.depth_mm) < 2 * result.sigma_mm)[scored].mean()


def stand_in_for_a_gpu(monkeypatch):
    """On the device `cuda`, the SDF is then optimised by torch, but on the CPU."""
    import torch

    cpu = torch.device("cpu")
    monkeypatch.setattr(devices, "choose_device", lambda name: cpu)
    monkeypatch.setattr(
        optimising, "with_arrays", lambda name, work: work(TorchArrays(cpu) if name == "cuda" else NumpyArrays())
    )
