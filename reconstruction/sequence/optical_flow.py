"""The optical flow between two flashes gives the flash as it would have looked at the moment of the pattern."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.reconstruction.observations.normalised import Window

# These are differences between two flashes, out of 255, in the square root of the light, where noise is about even.
_MIN_CHANGE, _MIN_CLEAR_CHANGE = 5, 16
_MARGIN_PX = 16
_MAX_UNEXPLAINED = 0.3  # share of the clearly changed pixels that the flow may leave changed
_TRIED_SHARES = np.arange(-6, 7) / 10  # of the way to the other flash
_MIN_GAIN = 0.03  # share by which moving the flash must lessen the fringes
_MAX_FLASH_VARIANCE = 0.3  # well short of what marks a clipped one


@dataclass(frozen=True, eq=False)
class Flow:
    """The flow runs from a frame's flash to the flash of another frame. Outside the window nothing moved."""

    window: Window
    flow_px: np.ndarray  # (height, width, 2), to where each pixel of this flash lies in the other
    other: np.ndarray
    explained: bool  # false if things appeared, vanished or leapt

    @classmethod
    def between(cls, capture: Capture, other: np.ndarray) -> "Flow | None":
        """Measure the flow to the other flash, or return None if nothing moved."""
        ours, theirs = _tone([capture.white, other], capture.info.black_level or 0)
        changed = cv2.blur(cv2.absdiff(ours, theirs), (3, 3)) > _MIN_CHANGE
        left, top, width, height = cv2.boundingRect(changed.view(np.uint8))
        if not width:
            return None
        window = (
            slice(max(top - _MARGIN_PX, 0), top + height + _MARGIN_PX),
            slice(max(left - _MARGIN_PX, 0), left + width + _MARGIN_PX),
        )
        ours, theirs = np.ascontiguousarray(ours[window]), np.ascontiguousarray(theirs[window])
        finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        finder.setFinestScale(1)
        finder.setVariationalRefinementIterations(0)  # it is most of the time, and changes no depth
        flow_px = finder.calc(ours, theirs, None)
        before, after = (
            np.count_nonzero(cv2.absdiff(ours, image) > _MIN_CLEAR_CHANGE) for image in (theirs, _warp(theirs, flow_px))
        )
        return cls(window, flow_px, other, bool(after <= _MAX_UNEXPLAINED * before + 4 * _MARGIN_PX))

    def carry(self, image: np.ndarray) -> np.ndarray:
        """Warp a map of the other frame, so that each value lies where its point now is."""
        moved = image.copy()
        moved[self.window] = _warp(image[self.window], self.flow_px, cv2.INTER_NEAREST)
        return moved

    def warp_flash(self, capture: Capture, share: float) -> Capture:
        """Warp the flash to the pattern's moment, which lies `share` of the way to the other. It may be negative."""
        ours, theirs, flow_px = capture.white[self.window], self.other[self.window], self.flow_px
        moved = _warp(ours, -share * flow_px, cv2.INTER_CUBIC)
        if share > 0 and self.explained:  # the two together also follow a change of shade
            moved = cv2.addWeighted(moved, 1 - share, _warp(theirs, (1 - share) * flow_px, cv2.INTER_CUBIC), share, 0)
        if ours.max() >= capture.clip_level:  # a mean with a clipped value would pass for a good one
            clipped = _warp((ours >= capture.clip_level).astype(np.float32), -share * flow_px) > 0
            moved[clipped] = ours.max()
        white = capture.white.copy()
        white[self.window] = moved
        return replace(capture, white=white, info=capture.info.model_copy(update={"clip_level": capture.clip_level}))

    def flash_variance(self, capture: Capture, share: float) -> np.ndarray:
        """Return the relative variance of the warped flash. The flashes disagree where a highlight lags."""
        variance = np.zeros(self.other.shape[:2], np.float32)
        ours, theirs = (
            _warp(_grey(flash[self.window], capture.info.black_level or 0), part * self.flow_px)
            for flash, part in ((capture.white, -share), (self.other, 1 - share))
        )
        apart = cv2.blur(ours - theirs, (3, 3)) / (np.maximum(ours, theirs) + 1)
        variance[self.window] = np.minimum(cv2.blur(apart**2, (3, 3)), _MAX_FLASH_VARIANCE)
        return variance

    def fringes(self, capture: Capture, shares: np.ndarray) -> np.ndarray:
        """Measure how far pattern and flash are out of register at each share, by the fringes in their ratio."""
        black_level = capture.info.black_level or 0
        pattern, flash = (_grey(image[self.window], black_level) for image in (capture.patterns[0], capture.white))
        faint = 0.05 * float(flash.max()) + 1

        def at(share: float) -> float:
            half_px = np.float32(share / 2) * self.flow_px  # each goes half of the way, so that both soften alike
            ratio = np.log((_warp(pattern, half_px) + faint) / (_warp(flash, -half_px) + faint))
            return float(np.square(cv2.Laplacian(cv2.GaussianBlur(ratio, (0, 0), 1), -1)).mean()) + 1e-12

        return np.array([at(share) for share in shares])

    def estimate_share(self, capture: Capture) -> float:
        """Estimate the share for a recording that lacks the flashes' times. It is 0 if the object stood still."""
        fringes = self.fringes(capture, _TRIED_SHARES)
        if fringes.min() > (1 - _MIN_GAIN) * fringes[len(fringes) // 2]:
            return 0.0
        around = _TRIED_SHARES[fringes.argmin()] + np.array([-0.05, -0.025, 0, 0.025, 0.05])
        return float(around[self.fringes(capture, around).argmin()])


def _grey(image: np.ndarray, black_level: float) -> np.ndarray:
    grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return np.maximum(grey - np.float32(black_level), 0)


def _tone(images: list[np.ndarray], black_level: float) -> list[np.ndarray]:
    greys = [_grey(image, black_level) for image in images]
    brightest = max(float(grey[::4, ::4].max()) for grey in greys) + 1
    return [cv2.convertScaleAbs(np.sqrt(grey), alpha=255 / np.sqrt(brightest)) for grey in greys]


def _warp(image: np.ndarray, offset_px: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    return cv2.remap(image, offset_px, None, interpolation | cv2.WARP_RELATIVE_MAP, borderMode=cv2.BORDER_REPLICATE)
