"""How a burst's images lie in its spool: as the camera sent them, which costs no time and the fewest bytes."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel

if TYPE_CHECKING:
    from nelu3d.drivers.camera.contract import RawFrame


class Packing(BaseModel):
    size_bytes: int
    shape: tuple[int, ...]
    dtype: str | None = None  # of an image that came decoded
    format_code: int = 0  # of one that did not
    row_padding: int = 0

    @classmethod
    def of(cls, image: "RawFrame | np.ndarray") -> "Packing":
        if isinstance(image, np.ndarray):
            return cls(size_bytes=image.nbytes, shape=image.shape, dtype=image.dtype.name)
        shape = image.height, image.width
        return cls(
            size_bytes=len(image.data), shape=shape, format_code=image.format_code, row_padding=image.row_padding
        )

    def unpacked(self, data: bytes) -> np.ndarray:
        if self.dtype:
            return np.frombuffer(data, self.dtype).reshape(self.shape)
        from nelu3d.drivers.camera.contract import RawFrame
        from nelu3d.drivers.camera.pixels import decode

        return decode(RawFrame(data, self.format_code, self.shape[1], self.shape[0], self.row_padding, None))


def packed(image: "RawFrame | np.ndarray") -> bytes:
    return image.tobytes() if isinstance(image, np.ndarray) else image.data
