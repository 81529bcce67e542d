"""A `DepthView` holds the points that one view measured, and the space that it saw through, in its camera's frame."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from nelu3d.core.camera import CameraModel
from nelu3d.geometry.rigid import transform_points
from nelu3d.geometry.vectors import dot
from nelu3d.reconstruction.compute.kernels import inlined, kernel
from nelu3d.reconstruction.image_formation.depth_map import MIN_FACING
from nelu3d.threads import parallel_for

_MARGIN = 0.25  # of the object's size in the picture, in which free space is kept
_STRADDLING_PX = 0.2  # the sigma of a point on an edge, in pixel widths
_MAX_SLOPE = 5  # depth for each unit of height, on the steepest surface that a view measures
_MIN_EVENNESS = 0.95  # the length of the mean normal, on an even surface


@dataclass(frozen=True, eq=False)
class DepthView:
    """The two maps are those of an ideal pinhole camera, so that a point finds its pixel by one division."""

    points_mm: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3)
    sigma_mm: np.ndarray  # (n,), along the normal
    point_at: np.ndarray  # (rows, columns), an index into the points, or -1
    free_mm: np.ndarray  # (rows, columns), the depth up to which a pixel and its neighbours are known to be empty
    pinhole: np.ndarray  # the focal length, and the principal point's column and row

    @classmethod
    def of(
        cls,
        camera: CameraModel,
        pixels: tuple[np.ndarray, np.ndarray],
        surface: tuple[np.ndarray, np.ndarray, np.ndarray],
        free_mm: np.ndarray,
        stride: int = 1,
    ) -> "DepthView":
        """`surface` has the points, normals and sigmas at `pixels`, whose rows and columns are multiples of `stride`.

        `free_mm` has all such pixels: 0 where nothing is known, and infinite where the background shows.
        """
        focal = camera.focal_px / stride
        seen = surface[0][:, :2] / surface[0][:, 2:] * focal
        low, high = seen.min(0), seen.max(0)
        margin = _MARGIN * (high - low).max() + 2
        centre, size = np.ceil(margin - low), [math.ceil(side + 2 * margin) for side in high - low]
        ideal = np.array([[focal, 0, centre[0]], [0, focal, centre[1]], [0, 0, 1]], float)
        raw = cv2.initUndistortRectifyMap(camera.matrix, camera.distortion, None, ideal, size, cv2.CV_32FC2)[0]
        point_at = np.full(free_mm.shape, -1, np.int32)
        point_at[pixels[0] // stride, pixels[1] // stride] = np.arange(len(seen))
        return cls(
            *surface,
            cv2.remap(point_at, raw / stride, None, cv2.INTER_NEAREST, borderValue=-1),
            cv2.remap(cv2.erode(free_mm, None), raw / stride, None, cv2.INTER_NEAREST),
            np.array([focal, *centre], np.float32),
        )

    @property
    def pixel_mm(self) -> float:
        return float(np.median(self.points_mm[::16, 2]) / self.pinhole[0])

    def is_even(self) -> np.ndarray:
        """Say for each point whether those around it are all there, and face about the same way."""
        return self._evenness() > _MIN_EVENNESS

    def straddling_sigma_mm(self) -> np.ndarray:
        """Return the added sigma of points on edges and rims, which may lie anywhere in their pixel's footprint."""
        facing = np.maximum(-dot(self.points_mm, self.normals) / self.points_mm[:, 2], MIN_FACING)
        return np.float32(_STRADDLING_PX * self.pixel_mm) * np.sqrt(1 - self._evenness().clip(0, 1) ** 2) / facing

    def _evenness(self) -> np.ndarray:
        """Return the length of the mean normal of each point and its neighbours. A missing point counts as zero."""
        normals = np.vstack([self.normals, np.zeros((1, 3), np.float32)], dtype=np.float32).take(self.point_at, 0)
        around, evenness = cv2.blur(normals, (3, 3)), np.zeros(len(self.normals) + 1, np.float32)
        evenness[self.point_at] = np.sqrt(dot(around, around))
        return evenness[:-1]

    def saw_through(self, points_mm: np.ndarray, object_from_view: np.ndarray, margin_mm: float) -> np.ndarray:
        seen, view_from_object = np.empty(len(points_mm), bool), np.linalg.inv(object_from_view).astype(np.float32)
        camera = view_from_object, self.pinhole, self.free_mm, np.float32(margin_mm)
        parallel_for(_saw_through, len(seen), points_mm, *camera, seen, pieces_per_core=1)
        return seen

    def shows(self, points_mm: np.ndarray, object_from_view: np.ndarray, tolerance_mm: float) -> np.ndarray:
        """Say whether the view has measured a surface through each of these points."""
        shown, view_from_object = np.empty(len(points_mm), bool), np.linalg.inv(object_from_view).astype(np.float32)
        own = self.pinhole, self.point_at, self.points_mm, self.normals
        _shows(points_mm, view_from_object, *own, np.float32(tolerance_mm), shown)
        return shown

    def pixels_of(self, points_mm: np.ndarray, object_from_view: np.ndarray) -> np.ndarray:
        """Return each point's index in the flattened maps. A point outside them gets the nearest pixel."""
        local = transform_points(points_mm, np.linalg.inv(object_from_view))
        columns, rows = np.floor(self.pinhole[0] * local[:, :2] / local[:, 2:] + self.pinhole[1:] + 0.5).astype(int).T
        return np.ravel_multi_index((rows, columns), self.point_at.shape, mode="clip")

    def without_free_space(self, pixels: np.ndarray) -> "DepthView":
        return replace(self, free_mm=np.where(cv2.dilate(pixels.view(np.uint8), None), np.float32(0), self.free_mm))

    def only(self, kept: np.ndarray) -> "DepthView":
        renumbered = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1).astype(np.int32)
        parts = {name: getattr(self, name)[kept] for name in ("points_mm", "normals", "sigma_mm")}
        return replace(self, point_at=renumbered[self.point_at], **parts)


@inlined
def transform_vector(matrix: np.ndarray, x: float, y: float, z: float, shift: float) -> tuple:
    """Apply a rigid transform. `shift` is 1 for a point and 0 for a direction."""
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + shift * matrix[0, 3],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + shift * matrix[1, 3],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + shift * matrix[2, 3],
    )


@inlined
def project_to_pixel(pinhole: np.ndarray, rows: int, columns: int, x: float, y: float, z: float) -> int:
    """Return a point's index in a view's flattened maps, or -1."""
    u, v = pinhole[0] * x / z + pinhole[1] + 0.5, pinhole[0] * y / z + pinhole[2] + 0.5
    return int(v) * columns + int(u) if z > 0 and 0 <= u < columns and 0 <= v < rows else -1


@kernel
def _saw_through(
    start: int,
    stop: int,
    points: np.ndarray,
    view_from_object: np.ndarray,
    pinhole: np.ndarray,
    free: np.ndarray,
    margin: float,
    seen: np.ndarray,
) -> None:
    (rows, columns), flat = free.shape, free.ravel()
    for n in range(start, stop):
        x, y, z = transform_vector(view_from_object, points[n, 0], points[n, 1], points[n, 2], np.float32(1))
        pixel = project_to_pixel(pinhole, rows, columns, x, y, z)
        seen[n] = pixel >= 0 and z + margin < flat[pixel]


@kernel
def _shows(
    points: np.ndarray,
    view_from_object: np.ndarray,
    pinhole: np.ndarray,
    point_at: np.ndarray,
    own: np.ndarray,
    normals: np.ndarray,
    tolerance: float,
    shown: np.ndarray,
) -> None:
    (rows, columns), flat = point_at.shape, point_at.ravel()
    for n in range(len(points)):
        x, y, z = transform_vector(view_from_object, points[n, 0], points[n, 1], points[n, 2], np.float32(1))
        pixel = project_to_pixel(pinhole, rows, columns, x, y, z)
        at = flat[pixel] if pixel >= 0 else -1
        x, y, z = x - own[at, 0], y - own[at, 1], z - own[at, 2]
        height = x * normals[at, 0] + y * normals[at, 1] + z * normals[at, 2]
        shown[n] = at >= 0 and abs(height) < tolerance and abs(z) < _MAX_SLOPE * tolerance
