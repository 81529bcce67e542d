"""One capture as it comes from the devices, with what is needed to tell whether it can be used."""

from dataclasses import dataclass

import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.drivers.camera.contract import CameraInfo
from nelu3d.scanner.acquisition.exposure import DARK_LEVEL, Exposure
from nelu3d.scanner.acquisition.levels import light_of
from nelu3d.scanner.acquisition.steadiness import compare, on_grid


@dataclass(frozen=True, eq=False)
class Take:
    """A capture, with its first pattern photographed again at the end to show whether anything changed."""

    capture: Capture
    repeated: int  # which pattern that is
    repeat: np.ndarray
    camera: CameraInfo
    exposure: Exposure

    def problem(self, needs_light: bool = True, within: np.ndarray | None = None) -> Refusal | None:
        capture = self.capture
        first = capture.patterns[self.repeated]
        problem = compare(on_grid(first, self.camera), on_grid(self.repeat, self.camera), within).problem
        if problem or not needs_light:
            return problem
        dark = first if capture.black is None else capture.black
        added = np.abs(light_of(capture.white[::8, ::8], self.camera) - light_of(dark[::8, ::8], self.camera))
        if np.percentile(added, 99.9) < DARK_LEVEL:
            return Refusal(
                "The camera does not see the projector's light.",
                "Check that it is on, uncapped and aimed at the scene.",
            )
        return None
