"""Find a rough camera and rough poses, good enough to say where the board stands. The fit finds the exact ones."""

from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import BaseModel

from nelu3d.calibration.target.detection import Corners
from nelu3d.core.board import Board
from nelu3d.core.camera import CameraModel
from nelu3d.scanner.acquisition.steadiness import Take, bin_to_grid
from nelu3d.scanner.operators import EDGES, Edge, Placement

_COLUMNS = 32
_LIT_SHARE = 0.12  # of the light on the board's brightest paper
_USUAL_FOCAL = 1.5  # image widths
_FOCALS = np.geomspace(0.4, 12, 60)  # image widths, from a wide webcam to a long lens
_ONLY_FOCAL_AND_K1 = (
    cv2.CALIB_USE_INTRINSIC_GUESS
    | cv2.CALIB_FIX_PRINCIPAL_POINT
    | cv2.CALIB_FIX_ASPECT_RATIO
    | cv2.CALIB_ZERO_TANGENT_DIST
    | cv2.CALIB_FIX_K2
    | cv2.CALIB_FIX_K3
)
_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


class Sighting(BaseModel):
    """A sighting is the board as found in one photograph."""

    pixels: list[tuple[float, float]]
    points_mm: list[tuple[float, float]]  # the same corners on the board, from the middle of `size_mm`
    size_mm: tuple[float, float]  # of the rectangle that is known to be board

    @classmethod
    def of(cls, corners: Corners, board: Board) -> "Sighting":
        points_mm = corners.points_mm[:, :2]
        low, high = (np.zeros(2), np.array(board.size_mm)) if corners.anchored else (points_mm.min(0), points_mm.max(0))
        return cls(
            pixels=corners.pixels.tolist(), points_mm=(points_mm - (low + high) / 2).tolist(), size_mm=tuple(high - low)
        )


class PoseRecord(BaseModel):
    """It is kept beside a pose's frames, so that a resumed calibration need not find the board in them again."""

    sighting: Sighting
    lit: list[list[bool]]  # the cells of the image in which the projector's light showed, on the board or behind it
    asked: Placement


def grid_shape(size: tuple[int, int]) -> tuple[int, int]:
    """Return the rows and columns of the cells in which coverage is counted."""
    return max(1, round(_COLUMNS * size[1] / size[0])), _COLUMNS


def find_lit_cells(take: Take, corners: Corners) -> np.ndarray:
    capture = take.capture
    on_board = corners.region(capture.white.shape)
    light = bin_to_grid(capture.white, take.camera)
    if capture.black is not None:
        light -= bin_to_grid(capture.black, take.camera)
    height, width = capture.white.shape[:2]
    square_px = (np.count_nonzero(on_board) / len(corners.pixels)) ** 0.5
    reach = max(3, round(1.2 * min(square_px, width / 12) * light.shape[1] / width)) | 1
    light = cv2.morphologyEx(cv2.blur(light, (3, 3)), cv2.MORPH_CLOSE, np.ones((reach, reach), np.uint8))  # fills ink
    shape = grid_shape((width, height))[::-1]
    light, share_on_board = (cv2.resize(each, shape, interpolation=cv2.INTER_AREA) for each in (light, on_board * 1.0))
    return light > _LIT_SHARE * light[share_on_board > 0].max()


@dataclass(frozen=True, eq=False)
class BoardPose:
    camera_from_board: np.ndarray  # (3, 3)
    centre_mm: np.ndarray  # (3,) in the camera frame
    size_mm: tuple[float, float]

    @classmethod
    def seen(cls, sighting: Sighting, camera: CameraModel) -> "BoardPose":
        points_mm, pixels = _arrays(sighting)
        _, turn, shift = cv2.solvePnP(points_mm, pixels, camera.matrix, camera.distortion)
        return cls(cv2.Rodrigues(turn)[0], shift.ravel(), sighting.size_mm)

    @classmethod
    def asked(cls, placement: Placement, camera: CameraModel, middle_mm: float, size_mm: tuple) -> "BoardPose":
        ray = np.append(camera.undistort(np.array(placement.centre_px)), 1)
        side = np.radians(placement.far_side_deg)
        turn = np.radians(placement.tilt_deg) * np.array([np.sin(side), -np.cos(side), 0])
        return cls(cv2.Rodrigues(turn)[0], ray * (middle_mm + placement.offset_mm), size_mm)

    @property
    def normal(self) -> np.ndarray:
        """The normal points away from the camera."""
        normal = self.camera_from_board[:, 2]
        return normal if normal[2] > 0 else -normal

    @property
    def tilt_deg(self) -> float:
        return float(np.degrees(np.arccos(min(self.normal[2], 1))))

    @property
    def far_edge(self) -> Edge:
        return EDGES[round(np.arctan2(-self.normal[1], -self.normal[0]) / (np.pi / 2)) % 4]

    def depths_mm(self, rays: np.ndarray) -> np.ndarray:
        """Return where each ray (..., 3) with z = 1 meets the board, and NaN where it misses."""
        depth_mm = self.centre_mm @ self.normal / np.maximum(rays @ self.normal, 1e-6)
        on_board = (rays * depth_mm[..., None] - self.centre_mm) @ self.camera_from_board[:, :2]
        return np.where((np.abs(on_board) <= np.divide(self.size_mm, 2)).all(-1), depth_mm, np.nan)

    def outline_px(self, camera: CameraModel) -> np.ndarray:
        """Return the board's four corners (4, 2). They may lie outside the image."""
        points_mm = _CORNERS * self.size_mm @ self.camera_from_board[:, :2].T + self.centre_mm
        ideal = points_mm @ camera.matrix.T  # without distortion, whose polynomial is wild outside the image
        return ideal[:, :2] / ideal[:, 2:]

    def is_like(self, other: "BoardPose") -> bool:
        """Return whether the two are too close together for the second to teach anything."""
        near = np.linalg.norm(self.centre_mm - other.centre_mm) < 0.05 * max(self.size_mm)
        return bool(near and self.normal @ other.normal > np.cos(np.radians(6)))


def estimate_camera(sightings: list[Sighting], size: tuple[int, int]) -> CameraModel:
    """Boards that face the camera say nothing of the focal length, which then stays at a usual one."""

    def pinhole(focal_px: float) -> np.ndarray:
        return np.array([[focal_px, 0, (size[0] - 1) / 2], [0, focal_px, (size[1] - 1) / 2], [0, 0, 1]])

    views = [_arrays(sighting) for sighting in sightings]
    homographies = [found for mm, px in views if (found := cv2.findHomography(mm[:, :2], px)[0]) is not None]

    def misfit(focal: float) -> float:
        """Seen through the right focal length, a board's two axes are perpendicular and equally long."""
        axes = (np.linalg.solve(pinhole(focal * size[0]), each[:, :2]) for each in homographies)
        skews = [np.log(np.linalg.cond(each)) for each in axes]
        return float(np.sum(np.square(skews)) + (0.002 * np.log(focal / _USUAL_FOCAL)) ** 2)

    camera = CameraModel(*size, pinhole(min(_FOCALS, key=misfit) * size[0]), np.zeros(5))
    if len(views) >= 3:
        with suppress(cv2.error):
            points, pixels = ([each.astype(np.float32) for each in part] for part in zip(*views, strict=True))
            guess = camera.matrix.copy(), np.zeros(5)
            _, matrix, distortion, *_ = cv2.calibrateCamera(points, pixels, size, *guess, flags=_ONLY_FOCAL_AND_K1)
            if 0.7 < matrix[0, 0] / camera.focal_px < 1.4:
                return CameraModel(*size, matrix, distortion.ravel())
    return camera


def _arrays(sighting: Sighting) -> tuple[np.ndarray, np.ndarray]:
    return np.pad(sighting.points_mm, ((0, 0), (0, 1))), np.array(sighting.pixels)
