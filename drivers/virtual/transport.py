"""The light transport of one arrangement of the bench is traced once. Each image is then a few look-ups."""

import cv2
import numpy as np

from nelu3d.core.camera import CameraModel
from nelu3d.drivers.virtual.indirect_light import Interreflection, SubsurfaceScattering
from nelu3d.drivers.virtual.optics import PanelSampler, ProjectorLens
from nelu3d.drivers.virtual.shapes import CENTRE_Z, dot
from nelu3d.drivers.virtual.sheet import Sheet
from nelu3d.drivers.virtual.surfaces import Solid, Surface
from nelu3d.drivers.virtual.tracing import Samples, trace
from nelu3d.profiles.virtual import VirtualSettings

_SUBSAMPLES = np.mgrid[-1:2, -1:2].reshape(2, -1).astype(np.float32) / 3  # of a pixel on an edge
_SHARP_PX, _SOFT_PX = 0.5, 1.5  # the camera's blur in focus, and the most that it reaches
_CAMERA_APERTURE_MM = 4.0


class Transport:
    def __init__(
        self, surfaces: list[Surface], camera: CameraModel, lens: ProjectorLens, settings: VirtualSettings
    ) -> None:
        self._shape = shape = camera.height, camera.width
        rays = np.ascontiguousarray(camera.rays.reshape(-1, 3).T)
        pitch = np.stack([np.gradient(camera.rays[..., axis], axis=1 - axis).ravel() for axis in (0, 1)])
        self.centres = centres = trace(rays, pitch, surfaces, lens)

        board = np.array([isinstance(surface, Sheet) for surface in surfaces])[centres.surface].reshape(shape)

        # Edge pixels get more rays. Repeating some fills whole rows, as the panel's sampler needs.
        edges = np.flatnonzero(_find_edges(centres, board, camera.focal_px))
        self._edges = np.resize(edges, -(-len(edges) // camera.width) * camera.width)
        parents = np.repeat(self._edges, _SUBSAMPLES.shape[1])
        fine_rays = rays.take(parents, 1)
        fine_rays[:2] += pitch.take(parents, 1) * np.tile(_SUBSAMPLES, len(self._edges))
        fine = trace(fine_rays, pitch.take(parents, 1) / 3, surfaces, lens)

        def join(name: str) -> np.ndarray:
            return np.concatenate([getattr(centres, name), getattr(fine, name)], -1)

        self._sampler = PanelSampler(join("pixels"), join("variance_px"), settings, camera.width)
        colours = np.array([surface.finish.tint for surface in surfaces], np.float32).T
        tints = colours.take(join("surface"), 1) if settings.colour else np.ones((1, 1), np.float32)
        self._direct = tints * join("matt") + join("highlight")

        solids = {index: surface for index, surface in enumerate(surfaces) if isinstance(surface, Solid)}
        self._paths = None
        if settings.indirect_light and np.isin(centres.surface, list(solids)).any():
            self._paths = Interreflection(centres, solids, camera, lens, settings.indirect_light)
        subject, finish = centres.surface.reshape(shape) == 0, surfaces[0].finish
        self._walks = None
        if finish.free_path_mm and subject.any():
            to_light = lens.towards(centres.points)
            self._walks = SubsurfaceScattering(centres, subject, to_light, finish, camera.focal_px)

        defocus_px = _CAMERA_APERTURE_MM / 4 * camera.focal_px * (1 / centres.points[2] - 1 / CENTRE_Z)
        softness = np.minimum(defocus_px**2 / (_SOFT_PX**2 - _SHARP_PX**2), 1)
        vignetting = 1 / dot(rays, rays) ** 2
        self._lens_weights = (np.stack([1 - softness, softness]) * vignetting).reshape(2, *shape)
        self.ambient = cv2.merge([self._apply_lens(self._pixels(light)) for light in tints * join("ambient")])

    def render(self, panel: list[np.ndarray]) -> np.ndarray:
        """Return the linear image that the projector's light makes on the sensor."""
        channels = []
        for stack, direct in zip(panel, self._direct, strict=True):
            light = self._sampler(stack)
            image = self._pixels(direct * (self._walks(light) if self._walks else light))
            if self._paths:
                image += self._paths(light)
            channels.append(self._apply_lens(image))
        return cv2.merge(channels)

    def _pixels(self, samples: np.ndarray) -> np.ndarray:
        centres, fine = np.split(samples, [self._shape[0] * self._shape[1]])
        centres[self._edges] = fine.reshape(-1, _SUBSAMPLES.shape[1]).mean(1)
        return centres.reshape(self._shape)

    def _apply_lens(self, image: np.ndarray) -> np.ndarray:
        sharp, soft = (cv2.GaussianBlur(image, (0, 0), sigma) for sigma in (_SHARP_PX, _SOFT_PX))
        return sharp * self._lens_weights[0] + soft * self._lens_weights[1]


def _find_edges(samples: Samples, board: np.ndarray, focal_px: float) -> np.ndarray:
    """Mark the pixels that need more than one ray. The board's print does not, since it filters itself."""

    def local_range(values: np.ndarray) -> np.ndarray:
        return cv2.morphologyEx(values.reshape(board.shape), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))

    brightness = samples.matt + samples.highlight
    shading = local_range(brightness) > 0.3 * brightness.reshape(board.shape) + 0.05
    return (
        (local_range(samples.surface) > 0)
        | (local_range(samples.points[2]) > 12 * CENTRE_Z / focal_px)
        | (shading & ~board)
    )
