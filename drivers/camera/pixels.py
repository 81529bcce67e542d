"""This decodes a camera's bytes into a linear image."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from harvesters.util import pfnc

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.camera.contract import RawFrame, SpoiledFrame

# 14p is missing on purpose: harvesters unpacks it wrongly.
_READABLE = re.compile(
    r"(?P<layout>Mono|Bayer(?:RG|GR|GB|BG)|RGBa?|BGRa?)(?P<bits>8|10|12|14|16)"
    r"(?P<packing>(?<=1[02])p|Packed|(?<=10)g40(?:IDS)?|(?<=12)g24(?:IDS)?)?"
)
# IDS's own codes, which harvesters lacks. Unlike the standard ones, they do not tell their bits.
_IDS_FORMATS = {
    first + offset: f"{layout}{packing}IDS"
    for first, packing in ((0x40000000, "10g40"), (0x40000010, "12g24"))
    for offset, layout in {1: "BayerRG", 2: "BayerGB", 3: "BayerGR", 4: "BayerBG", 15: "Mono"}.items()
}
# OpenCV's two-letter codes name the second row's pixels, so its BayerBG is GenICam's BayerRG.
_MOSAICS = {"BayerRG": "RGGB", "BayerGR": "GRBG", "BayerGB": "GBRG", "BayerBG": "BGGR"}
_PACKING_GROUP_BYTES = 15  # holds whole pixels in every packed format


@dataclass(frozen=True)
class PixelFormat:
    name: str
    layout: str  # Mono, BayerRG, RGB, BGRa, ...
    bits: int
    packed: bool
    grouped: bool  # IDS's packing: the high bytes of 2 or 4 pixels, then one byte of their low bits

    @property
    def channels(self) -> int:
        return 1 if self.layout == "Mono" or self.layout in _MOSAICS else len(self.layout)

    @property
    def full_scale(self) -> int:
        return (1 << self.bits) - 1

    @property
    def clip_level(self) -> int:
        """This lies just under full scale, which a 10- or 12-bit converter never reaches in a deeper format."""
        return self.full_scale - (self.full_scale >> 10)


@cache
def pixel_format(name: str) -> PixelFormat | None:
    """Return None for a format that cannot be read as linear light."""
    match = _READABLE.fullmatch(name)
    if not match:
        return None
    layout, bits = match["layout"], int(match["bits"])
    # RGB8Packed is only the old name of RGB8.
    is_rgb = layout.startswith(("RGB", "BGR"))
    packing = match["packing"] or ""
    if is_rgb and packing not in ("", "Packed"):
        return None
    return PixelFormat(name, layout, bits, packed=bool(packing) and not is_rgb, grouped=packing.startswith("g"))


def choose_format(names: Iterable[str]) -> str | None:
    """Prefer the sensor's own samples, at 12 bits or as near as there is, in the fewest bytes."""

    def merit(offer: PixelFormat) -> tuple[bool, bool, int, int, bool]:
        # A colour camera offers Mono too, but computes it from the mosaic.
        return offer.layout in _MOSAICS, offer.layout == "Mono", min(offer.bits, 12), -offer.bits, offer.packed

    readable = [offer for offer in map(pixel_format, names) if offer]
    return max(readable, key=merit).name if readable else None


def format_of(frame: RawFrame) -> PixelFormat:
    """Return the buffer's format. It can differ from the PixelFormat feature, since a region can shift the mosaic."""
    name = _IDS_FORMATS.get(frame.format_code) or pfnc.dict_by_ints.get(frame.format_code, hex(frame.format_code))
    found = pixel_format(name)
    if found is None:
        raise DeviceError(
            f"The camera sends {name}, which cannot be read.", "Set camera.pixel_format to a Mono or Bayer format."
        )
    return found


def decode(frame: RawFrame) -> np.ndarray:
    """Return low-aligned counts, (height, width) or RGB."""
    form = format_of(frame)
    samples = _unpack(frame, form)
    if _has_unfilled_band(samples):
        raise SpoiledFrame("had a band of empty rows")
    if form.layout in _MOSAICS:
        return _demosaic(samples, form)
    if form.layout == "Mono":
        return samples
    order = [form.layout.index(colour) for colour in "RGB"]
    return np.ascontiguousarray(samples.reshape(frame.height, frame.width, -1)[..., order])


def trim_and_check(frame: RawFrame) -> RawFrame:
    """Cut off whatever follows the last pixel. The frame is decoded to check it only if a row is all zeros."""
    runs, _, run_bytes = _measure_runs(frame)
    frame = replace(frame, data=frame.data[: (run_bytes + frame.row_padding) * runs - frame.row_padding])
    row_bytes = run_bytes * runs // frame.height
    rows = np.ndarray((frame.height, row_bytes), np.uint8, frame.data, strides=(row_bytes + frame.row_padding, 1))
    if not rows.max(axis=1).all() and not decode(frame).any():
        raise SpoiledFrame("was all zeros, as from a capped lens or an unfilled buffer")
    return frame


def _measure_runs(frame: RawFrame) -> tuple[int, int, int]:
    """Return how many runs of pixels there are, and the pixels and bytes in each."""
    # Unpadded rows follow each other bit to bit, so a packed row can end in mid-byte: treat them as one run.
    runs = frame.height if frame.row_padding else 1
    run_pixels = frame.width * frame.height // runs
    bits_on_wire = format_of(frame).bits if frame.format_code in _IDS_FORMATS else (frame.format_code >> 16) & 0xFF
    run_bytes = -(-run_pixels * bits_on_wire // 8)
    if len(frame.data) < (run_bytes + frame.row_padding) * runs - frame.row_padding:
        raise SpoiledFrame("was cut short" if frame.data else "was empty")
    return runs, run_pixels, run_bytes


def _unpack(frame: RawFrame, form: PixelFormat) -> np.ndarray:
    """Return the samples without their padding, as (height, width * channels)."""
    runs, run_pixels, run_bytes = _measure_runs(frame)
    data = np.ndarray((runs, run_bytes), np.uint8, frame.data, strides=(run_bytes + frame.row_padding, 1))
    if form.packed:
        whole_groups = np.pad(data, ((0, 0), (0, -run_bytes % _PACKING_GROUP_BYTES)))
        if form.grouped:
            unpacked = _ungroup(whole_groups, form.bits - 8)
        else:
            unpacked = pfnc.Dictionary.get_proxy(symbolic=form.name).expand(whole_groups.ravel())
        samples = unpacked.reshape(runs, -1)[:, :run_pixels]
    else:
        samples = data.copy().view(np.uint8 if form.bits == 8 else np.uint16)
    return np.ascontiguousarray(samples).reshape(frame.height, -1)


def _ungroup(data: np.ndarray, low_bits: int) -> np.ndarray:
    groups = data.reshape(-1, 8 // low_bits + 1).astype(np.uint16)
    low = groups[:, -1:] >> np.arange(0, 8, low_bits, dtype=np.uint16) & (1 << low_bits) - 1
    return groups[:, :-1] << low_bits | low


def _has_unfilled_band(samples: np.ndarray) -> bool:
    """Look for two rows of exact zeros beside a lit row. No real shadow ends so sharply across the whole frame."""
    empty = samples.max(axis=1) == 0
    if not empty.any():
        return False
    lit = np.count_nonzero(samples, axis=1) > 0.9 * samples.shape[1]
    return bool((empty[1:-1] & ((empty[:-2] & lit[2:]) | (lit[:-2] & empty[2:]))).any())


def _demosaic(mosaic: np.ndarray, form: PixelFormat) -> np.ndarray:
    """Interpolate bilinearly, which is the one method that stays linear in the light."""
    import cv2

    code = getattr(cv2, f"COLOR_Bayer{_MOSAICS[form.layout]}2RGB")
    image: np.ndarray = cv2.cvtColor(mosaic, code)
    clipped = mosaic >= form.clip_level
    if clipped.any():
        # An average with a clipped sample is wrong, yet would pass for a good value.
        image[cv2.cvtColor(clipped * np.uint8(255), code) > 0] = form.full_scale
    return image
