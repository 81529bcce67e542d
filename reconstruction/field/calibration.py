"""A calibration: the frozen colour field with its geometry, and the one file that holds it."""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import torch
from nelu3d.reconstruction.field.colour_field import ColourField, FieldShape
from nelu3d.reconstruction.field.colour_table import ColourTable
from nelu3d.reconstruction.field.geometry import LightRays, Volume
from nelu3d.reconstruction.field.plain_field import PlainField, PlainShape
from nelu3d.reconstruction.methods import Coordinates
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from nelu3d.core.calibration_summary import FORMAT, FORMAT_VERSION, CalibrationSummary, damaged
from nelu3d.core.camera import CameraModel
from nelu3d.core.files import atomic

Field = ColourField | PlainField

_SEARCH_SIDE_PX = 600


@dataclass(frozen=True, eq=False)
class Calibration:
    summary: CalibrationSummary
    field: Field
    known: np.ndarray  # (rows, columns), the texels at which the sweep saw the light
    light_rays: LightRays
    volume: Volume
    blur_variance_px: float  # of the camera

    @cached_property
    def camera(self) -> CameraModel:
        return CameraModel.from_json(self.summary.camera)

    @cached_property
    def table(self) -> ColourTable:
        return baked(self.field, self.known, self.light_rays)

    @cached_property
    def binning(self) -> int:
        """How many pixels, each way, are binned for the search. That keeps its cost in step with the pixels."""
        return math.ceil(math.sqrt(self.camera.width * self.camera.height) / _SEARCH_SIDE_PX)

    @cached_property
    def binned_table(self) -> Callable[[int], ColourTable]:
        """The light as pixels of a given binning see it."""
        return cache(self._binned_table)

    def _binned_table(self, binning: int) -> ColourTable:
        middle = self.volume.corners_mm.mean(0)
        steps = (middle + np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]]) * self.summary.pixel_mm) / middle[2]
        texels = self.light_rays.lines(steps)[:, :2]
        texels_per_px = np.linalg.norm(texels[1:] - texels[0], axis=0)
        return self.table.blurred(texels_per_px * math.sqrt((binning**2 - 1) / 12))

    def save(self, path: Path | str, force: bool = False) -> Path:
        arrays = {f"field.{name}": value.cpu().numpy() for name, value in self.field.state_dict().items()}
        arrays |= {name: value.astype(np.float16) for name, value in arrays.items() if name.endswith(".table")}
        arrays |= {
            "known": np.packbits(self.known),
            "field_from_camera": np.ascontiguousarray(self.light_rays.field_from_camera),
            "w_range": np.array(self.light_rays.w_range),
            "box_from_camera": np.ascontiguousarray(self.volume.box_from_camera),
            "blur_variance_px": np.array([self.blur_variance_px]),
        }
        texts = {"summary": self.summary.model_dump_json(), "field": json.dumps(asdict(self.field.shape))}
        metadata = {"format": FORMAT, "format_version": str(FORMAT_VERSION), "checksum": _checksum(arrays, texts)}
        with atomic(Path(path), force) as draft:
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
                raise damaged(path)
        except (SafetensorError, KeyError, TypeError) as error:
            raise damaged(path) from error
        sizes, plain = json.loads(metadata["field"]), summary.coordinates == Coordinates.plain
        field = PlainField(PlainShape(**sizes)) if plain else ColourField(FieldShape(**sizes))
        shape = field.requires_grad_(False).shape
        field.load_state_dict({name: torch.from_numpy(arrays[f"field.{name}"]) for name in field.state_dict()})
        return cls(
            summary,
            field,
            np.unpackbits(arrays["known"], count=shape.rows * shape.columns).reshape(shape.rows, -1).view(np.bool_),
            LightRays(arrays["field_from_camera"], tuple(arrays["w_range"].tolist())),
            Volume(arrays["box_from_camera"]),
            float(arrays["blur_variance_px"][0]),
        )


def baked(field: Field, known: np.ndarray, light_rays: LightRays) -> ColourTable:
    return ColourTable(field.bake(), known, light_rays, open_ended=isinstance(field, ColourField))


def _checksum(arrays: dict[str, np.ndarray], texts: dict[str, str]) -> str:
    digest = hashlib.sha256(json.dumps(texts, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()
