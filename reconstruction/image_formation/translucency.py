"""On a translucent body a stripe loses contrast, and seems to lie too deep.

Light runs some way along its refracted ray before it first scatters, diffuses, and leaves along the camera's refracted
ray from some way down. Diffusion is even-handed and only blurs. The two straight runs are not, so what the camera sees
at one point went in at another. Lengths are in scattering lengths (the transport mean free path).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nelu3d.geometry.vectors import dot

_NUDGE = 1.01  # the factor by which an argument grows in a finite difference


@dataclass(frozen=True)
class Medium:
    refractive_index: float
    albedo: float  # of a single scattering

    def contrast(self, frequency: np.ndarray, cos_camera: np.ndarray, cos_projector: np.ndarray) -> np.ndarray:
        """Return the share of a wave's contrast that is left. `frequency` is in radians per scattering length."""
        inside = self._refracted(cos_camera), self._refracted(cos_projector)
        return self._reflectance(frequency, *inside) / self._reflectance(0.0, *inside)

    def shading(self, cos_camera: np.ndarray, cos_projector: np.ndarray) -> np.ndarray:
        """Return the flash's brightness up to a factor, without what the surface itself reflects."""
        out, into = self._refracted(cos_camera), self._refracted(cos_projector)
        return cos_projector * self._reflectance(0.0, out, into) / (out * into)

    def fade(self, frequency: Any, cos_camera: Any, cos_projector: Any) -> np.ndarray:
        """Return minus the derivative of log contrast by log squared frequency."""
        lower, higher = (self.contrast(frequency * nudge, cos_camera, cos_projector) for nudge in (1, _NUDGE))
        return np.log(lower / higher) / (2 * np.log(_NUDGE))

    def entry_offset(
        self, frequency: np.ndarray, normals: np.ndarray, to_camera: np.ndarray, to_projector: np.ndarray
    ) -> np.ndarray:
        """Return the mean offset (..., 3) from where a wave's light leaves the surface to where it went in."""
        cosines = dot(normals, to_camera), dot(normals, to_projector)
        out, into = map(self._refracted, cosines)
        # The depth of a scattering falls off exponentially, so its mean is a logarithmic derivative.
        usual = self._reflectance(frequency, out, into)
        run_out = np.log(self._reflectance(frequency, out * _NUDGE, into) / usual) / np.log(_NUDGE)
        run_in = np.log(self._reflectance(frequency, out, into * _NUDGE) / usual) / np.log(_NUDGE)
        along_camera, along_projector = (
            (direction - normals * cosine[..., None]) / self.refractive_index
            for direction, cosine in zip((to_camera, to_projector), cosines, strict=True)
        )
        return run_in[..., None] * along_projector - run_out[..., None] * along_camera

    def _refracted(self, cosine: np.ndarray | float) -> np.ndarray:
        return np.sqrt(np.maximum(1 - (1 - np.square(cosine)) / self.refractive_index**2, 0.01))

    def _reflectance(self, frequency: np.ndarray | float, out: np.ndarray, into: np.ndarray) -> np.ndarray:
        """Add single scattering and diffusion, in a half space whose surface reflects some of the light back in."""
        decay = np.sqrt(3 * (1 - self.albedo) + np.square(frequency))
        boundary, both = self._extrapolation_length, out * into / (out + into)
        attenuation = (1 + decay * out) * (1 + decay * into)
        diffused = 3 * self.albedo * (boundary / (1 + decay * boundary) + both) / attenuation
        return both + out * into * diffused

    @cached_property
    def _extrapolation_length(self) -> float:
        """Return how far outside the surface the diffusing light would fall to nothing."""
        inside = (np.arange(200) + 0.5) / 200
        outside = np.sqrt(np.maximum(1 - (1 - inside**2) * self.refractive_index**2, 0))
        pairs = (self.refractive_index * inside, outside), (inside, self.refractive_index * outside)
        fresnel = np.mean([((a - b) / (a + b)) ** 2 for a, b in pairs], 0)
        return float(2 / 3 * (1 + 3 * (fresnel * inside**2).mean()) / (1 - 2 * (fresnel * inside).mean()))
