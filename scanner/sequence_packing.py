"""An image in the fewest bytes that cost no time. Of a Bayer camera's three colours, only one a pixel was measured."""

import math

import numpy as np
from pydantic import BaseModel

_RIM_PX = 2  # demosaicing overwrites the outermost samples, so these are kept whole


class Packing(BaseModel):
    shape: tuple[int, ...]
    dtype: str
    bayer_format: str = ""  # such as BayerRG12, if only the mosaic is kept

    @classmethod
    def of(cls, image: np.ndarray, pixel_format: str) -> "Packing":
        """The mosaic, if this image comes back from it exactly."""
        whole = cls(shape=image.shape, dtype=image.dtype.name)
        if not pixel_format.startswith("Bayer"):
            return whole
        mosaic = whole.model_copy(update={"bayer_format": pixel_format.removesuffix("Packed").removesuffix("p")})
        return mosaic if np.array_equal(mosaic.unpacked(mosaic.packed(image).tobytes()), image) else whole

    @property
    def size_bytes(self) -> int:
        height, width = self.shape[:2]
        rim = 3 * 2 * _RIM_PX * (height + width)
        return (height * width + rim if self.bayer_format else math.prod(self.shape)) * np.dtype(self.dtype).itemsize

    def packed(self, image: np.ndarray) -> np.ndarray:
        if not self.bayer_format:
            return np.ascontiguousarray(image)
        height, width = self.shape[:2]
        values = np.empty(self.size_bytes // image.itemsize, image.dtype)
        mosaic = values[: height * width].reshape(height, width)
        first_row = self.bayer_format[5:7]
        second_row = {"RG": "GB", "GR": "BG", "GB": "RG", "BG": "GR"}[first_row]
        for place, colour in enumerate(first_row + second_row):
            row, column = divmod(place, 2)
            mosaic[row::2, column::2] = image[row::2, column::2, "RGB".index(colour)]
        values[height * width :] = np.concatenate([side.ravel() for side in _rim(image)])
        return values

    def unpacked(self, data: bytes) -> np.ndarray:
        values = np.frombuffer(data, self.dtype)
        if not self.bayer_format:
            return values.reshape(self.shape)

        from drivers.camera import pixels

        height, width = self.shape[:2]
        form = pixels.pixel_format(self.bayer_format)
        assert form
        image = pixels._demosaic(values[: height * width].reshape(height, width), form)
        start = height * width
        for side in _rim(image):
            side[:] = values[start : start + side.size].reshape(side.shape)
            start += side.size
        return image


def _rim(image: np.ndarray) -> list[np.ndarray]:
    return [image[:_RIM_PX], image[-_RIM_PX:], image[:, :_RIM_PX], image[:, -_RIM_PX:]]
