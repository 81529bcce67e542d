"""A calibration is the frozen colour field with its geometry, and is stored in one file."""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from nelu3d.core.calibration_summary import FORMAT, FORMAT_VERSION, CalibrationSummary, damaged_error
from nelu3d.core.camera import CameraModel
from nelu3d.core.files import atomic
from nelu3d.core.outputs import CALIBRATION
from nelu3d.reconstruction.field.colour_field import ColourField, FieldShape
from nelu3d.reconstruction.field.colour_table import ColourTable
from nelu3d.reconstruction.field.fingerprint import Fingerprint
from nelu3d.reconstruction.field.format_1 import FirstField, FirstShape
from nelu3d.reconstruction.field.light_rays import LightRays, Volume
from nelu3d.reconstruction.field.response import LINEAR, Response
from nelu3d.reconstruction.settings import Coordinates

_SEARCH_SIDE_PX = 600  # the side of a square with the most binned pixels that a search gets


class Field(Protocol):
    @property
    def shape(self) -> FieldShape: ...

    @property
    def open_ended(self) -> bool:
        """Say whether the field holds beyond the sweep's ends, as one along light rays does."""

    def bake(self) -> np.ndarray:
        """Return the colour at every texel, at even steps through the sweep: (knots, rows, columns, k)."""

    def arrays(self) -> dict[str, np.ndarray]: ...


@dataclass(frozen=True, eq=False)
class _Derived:
    """This field is made from another's table, and cannot be saved."""

    shape: FieldShape
    open_ended: bool
    values: Callable[[], np.ndarray]

    def bake(self) -> np.ndarray:
        return np.ascontiguousarray(self.values())

    def arrays(self) -> dict[str, np.ndarray]:
        raise NotImplementedError("Only a whole field is saved")


@dataclass(frozen=True, eq=False)
class Calibration:
    summary: CalibrationSummary
    field: Field
    known: np.ndarray  # (rows, columns), the texels at which the sweep saw the light
    light_rays: LightRays
    volume: Volume
    blur_variance_px: float  # of the camera
    response: Response = LINEAR
    fingerprint: Fingerprint | None = None  # older files have none

    @cached_property
    def camera(self) -> CameraModel:
        return CameraModel.from_json(self.summary.camera)

    @cached_property
    def table(self) -> ColourTable:
        return bake_table(self.field, self.known, self.light_rays)

    @cached_property
    def binning(self) -> int:
        return search_binning(self.camera.height, self.camera.width)

    @cached_property
    def binned_table(self) -> Callable[[int], ColourTable]:
        """Return a cached function from a binning to the table as pixels of that binning see it."""
        return cache(self._binned_table)

    def _binned_table(self, binning: int) -> ColourTable:
        return self.table.blurred(self._texels_per_px * math.sqrt((binning**2 - 1) / 12))

    @cached_property
    def sharp_table(self) -> ColourTable:
        """Return the table without the blur of the camera that photographed the sweep."""
        interpolation = 1 / 6  # square texels, by which reading between them blurs
        return self.table.sharpened(np.sqrt(self._texels_per_px**2 * self.blur_variance_px + interpolation))

    @property
    def finest_period_px(self) -> float:
        """Return the period of the finest pattern in camera pixels, on a surface that faces the camera."""
        return float(2 * np.pi / (self.table.frequencies.max() * self._texels_per_px[0]))

    @cached_property
    def _texels_per_px(self) -> np.ndarray:
        middle = self.volume.corners_mm.mean(0)
        steps = (middle + np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]]) * self.summary.pixel_mm) / middle[2]
        texels = self.light_rays.lines(steps)[:, :2]
        return np.linalg.norm(texels[1:] - texels[0], axis=0)

    @property
    def without_finer(self) -> "Calibration":
        """Return the calibration for a scan that took only the usual patterns."""
        return self._parts[0] if self.summary.finer_patterns else self

    @property
    def only_finer(self) -> "Calibration":
        return self._parts[1]

    @cached_property
    def _parts(self) -> "tuple[Calibration, Calibration]":
        summary = self.summary
        bands, usual = summary.channels // summary.patterns, summary.patterns - summary.finer_patterns

        def part(first: int, last: int) -> Calibration:
            counts = {"patterns": last - first, "channels": bands * (last - first), "finer_patterns": 0}
            shape, channels = replace(self.field.shape, channels=counts["channels"]), slice(bands * first, bands * last)
            field: Field = _Derived(shape, self.field.open_ended, lambda: self.field.bake()[..., channels])
            if isinstance(self.field, ColourField):
                field = self.field.only(channels)
            return replace(self, summary=summary.model_copy(update=counts), field=field)

        return part(0, usual), part(usual, summary.patterns)

    def defocused(self, variance_px: float, of_the_camera: bool) -> "Calibration":
        """Add blur to the camera, or else to the projector. `variance_px` is in square camera pixels."""
        sigma_texels = self._texels_per_px * math.sqrt(variance_px)
        field = _Derived(self.field.shape, self.field.open_ended, lambda: self.table.blurred(sigma_texels).values)
        return replace(self, field=field, blur_variance_px=self.blur_variance_px + variance_px * of_the_camera)

    def moved(self, calibrated_from_camera: np.ndarray) -> "Calibration":
        """Move the projector. The affine matrix (4, 4) takes a point to where its light used to fall."""
        field_from_camera = self.light_rays.field_from_camera @ calibrated_from_camera
        light_rays = replace(self.light_rays, field_from_camera=field_from_camera)
        volume = replace(self.volume, box_from_camera=self.volume.box_from_camera @ calibrated_from_camera)
        summary = self.summary.model_copy(update={"volume_corners_mm": list(map(tuple, volume.corners_mm.tolist()))})
        return replace(self, summary=summary, light_rays=light_rays, volume=volume)

    def save(self, path: Path | str, force: bool = False) -> Path:
        arrays = {f"field.{name}": np.ascontiguousarray(value) for name, value in self.field.arrays().items()}
        arrays |= {f"response.{name}": value for name, value in self.response.arrays().items()}
        arrays |= {
            "known": np.packbits(self.known),
            "field_from_camera": np.ascontiguousarray(self.light_rays.field_from_camera),
            "w_range": np.array(self.light_rays.w_range),
            "box_from_camera": np.ascontiguousarray(self.volume.box_from_camera),
            "blur_variance_px": np.array([self.blur_variance_px]),
        }
        if self.fingerprint:
            arrays["fingerprint"] = self.fingerprint.grain
            arrays["fingerprint_repeatability"] = np.array([self.fingerprint.repeatability])
        texts = {"summary": self.summary.model_dump_json(), "field": json.dumps(asdict(self.field.shape))}
        metadata = {"format": FORMAT, "format_version": str(FORMAT_VERSION), "checksum": _checksum(arrays, texts)}
        with atomic(Path(path), force, CALIBRATION) as draft:
            draft.write_bytes(save(arrays, metadata | texts))
        return Path(path)

    @classmethod
    def load(cls, path: Path | str) -> "Calibration":
        path = Path(path)
        summary = CalibrationSummary.read(path)
        try:
            with safe_open(path, "numpy") as file:
                metadata, arrays = file.metadata(), {name: file.get_tensor(name) for name in file.offset_keys()}
            if metadata["checksum"] != _checksum(arrays, {name: metadata[name] for name in ("summary", "field")}):
                raise damaged_error(path)
        except (SafetensorError, KeyError, TypeError) as error:
            raise damaged_error(path) from error

        def part(name: str) -> dict[str, np.ndarray]:
            return {key.removeprefix(name): array for key, array in arrays.items() if key.startswith(name)}

        field = _load_field(summary, json.loads(metadata["field"]), part("field."))
        shape = field.shape
        return cls(
            summary,
            field,
            np.unpackbits(arrays["known"], count=shape.rows * shape.columns).reshape(shape.rows, -1).view(np.bool_),
            LightRays(arrays["field_from_camera"], tuple(arrays["w_range"].tolist())),
            Volume(arrays["box_from_camera"]),
            float(arrays["blur_variance_px"][0]),
            Response.from_arrays(part("response.")),
            Fingerprint(arrays["fingerprint"], *arrays.get("fingerprint_repeatability", ()))
            if "fingerprint" in arrays
            else None,
        )


def search_binning(height: int, width: int) -> int:
    """Return how many pixels, each way, are binned for a search. That keeps its cost in step with the pixels."""
    return math.ceil(math.sqrt(width * height) / _SEARCH_SIDE_PX)


def bake_table(field: Field, known: np.ndarray, light_rays: LightRays) -> ColourTable:
    return ColourTable(field.bake(), known, light_rays, field.open_ended)


def _load_field(summary: CalibrationSummary, sizes: dict[str, int], arrays: dict[str, np.ndarray]) -> Field:
    if summary.coordinates == Coordinates.plain:
        from nelu3d.reconstruction.field.plain_field import PlainField, PlainShape

        return PlainField.from_arrays(PlainShape(**sizes), arrays)
    if "grids" in sizes:
        return FirstField(FirstShape(**sizes), arrays)
    return ColourField.from_arrays(FieldShape(**sizes), arrays)


def _checksum(arrays: dict[str, np.ndarray], texts: dict[str, str]) -> str:
    digest = hashlib.sha256(json.dumps(texts, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()
