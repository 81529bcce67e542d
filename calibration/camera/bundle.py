"""Everything that the adjustment solves for: one pose for each stop, and the unknowns that all stops share."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.spatial.transform import Rotation

from nelu3d.calibration.target.detection import Corners
from nelu3d.core.camera import CameraModel

# The board's departure from a plane is a smooth height map: a polynomial of this degree.
_DEGREE = 6
_POWERS = np.array([(total - y, y) for total in range(2, _DEGREE + 1) for y in range(total + 1)])
DEGREES = _POWERS.sum(1)

# The shared unknowns, in the order of their columns.
_SIZES = 1, 1, 2, 2, 1, 2, 1, 2, len(DEGREES), 3, 3, 3, 2, 3, 1
(
    FOCAL,  # fx
    ASPECT,  # fy - fx
    PRINCIPAL_POINT,
    RADIAL,  # k1, k2
    RADIAL_K3,
    TANGENTIAL,
    PRINT_SCALE,  # the print is 1 + this times its stated size
    PRINT_STRETCH,  # it is 1 + s[0] as wide and 1 - s[0] as high, and sheared by s[1]
    FLATNESS,  # mm for each of height_terms
    PROJECTOR,  # (a, b, r) of light.beam.Beam
    STAGE_TURN,  # the rest are those of stage_model.StageModel
    STAGE_ORIGIN,
    STAGE_AXIS,
    STAGE_PITCH,
    STAGE_SCALE,
) = np.split(np.arange(sum(_SIZES)), np.cumsum(_SIZES)[:-1])
SHARED = sum(_SIZES)
INTRINSICS = np.arange(TANGENTIAL[-1] + 1)
PRINT = np.r_[PRINT_SCALE, PRINT_STRETCH]
POSE = 6  # columns of a stop: a small turn about the board's middle, then a shift, both in the camera frame

# OpenCV's fx, fy, cx, cy, k1, k2, p1, p2, k3 from our intrinsics.
_OPENCV_FROM_OURS = np.eye(9)[[0, 1, 2, 3, 4, 5, 7, 8, 6]]
_OPENCV_FROM_OURS[1, 0] = 1


def print_terms(board_mm: np.ndarray) -> np.ndarray:
    """Return how each unknown of PRINT moves points (n, 2) that are measured from the board's middle: (n, 2, 3)."""
    x, y = board_mm.T
    return np.stack([board_mm, np.c_[x, -y], np.c_[y, x] / 2], -1)


def height_terms(places: np.ndarray) -> np.ndarray:
    """Evaluate the shapes (..., len(DEGREES)) at places (..., 2) that run from -1 to 1 across the board."""
    x, y = (legvander(places[..., axis].clip(-1.1, 1.1), _DEGREE) for axis in (0, 1))
    return x[..., _POWERS[:, 0]] * y[..., _POWERS[:, 1]]


@dataclass(frozen=True, eq=False)
class Bundle:
    start_camera: CameraModel  # gives the image size, and any distortion terms past the fifth
    half_board_mm: np.ndarray  # (2,), as stated
    shared: np.ndarray  # (SHARED,)
    rotations: np.ndarray  # (stops, 3, 3), camera from board
    centres_mm: np.ndarray  # (stops, 3), the middle of the board

    @classmethod
    def guess(cls, seen: list[Corners], size_mm: tuple[float, float], camera: CameraModel) -> "Bundle":
        """Solve each pose on its own, with a flat board and the camera as it is."""
        half_mm, shared = np.divide(size_mm, 2), np.zeros(SHARED)
        opencv = np.r_[camera.matrix[[0, 1, 0, 1], [0, 1, 2, 2]], camera.distortion, np.zeros(5)][:9]
        shared[INTRINSICS] = np.linalg.inv(_OPENCV_FROM_OURS).round() @ opencv
        poses = [
            cv2.solvePnP(corners.points_mm - [*half_mm, 0], corners.pixels, camera.matrix, camera.distortion)[1:]
            for corners in seen
        ]
        turns, centres_mm = np.reshape(poses, (-1, 2, 3)).swapaxes(0, 1)
        return cls(camera, half_mm, shared, Rotation.from_rotvec(turns).as_matrix(), centres_mm)

    def __len__(self) -> int:
        return len(self.centres_mm)

    @cached_property
    def camera(self) -> CameraModel:
        fx, fy, cx, cy, *distortion = _OPENCV_FROM_OURS @ self.shared[INTRINSICS]
        matrix, distortion = [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], [*distortion, *self.start_camera.distortion[5:]]
        return replace(self.start_camera, matrix=np.array(matrix), distortion=np.array(distortion))

    @property
    def normals(self) -> np.ndarray:
        """The normals, (stops, 3), point into the paper."""
        return self.rotations[:, :, 2]

    @property
    def pixel_mm(self) -> float:
        return float(np.median(self.centres_mm[:, 2])) / self.camera.focal_px

    def of_stops(self, indices: np.ndarray | list[int]) -> "Bundle":
        return replace(self, rotations=self.rotations[indices], centres_mm=self.centres_mm[indices])

    def moved(self, shared_step: np.ndarray, pose_steps: np.ndarray) -> "Bundle":
        return replace(
            self,
            shared=self.shared + shared_step,
            rotations=Rotation.from_rotvec(pose_steps[:, :3]).as_matrix() @ self.rotations,
            centres_mm=self.centres_mm + pose_steps[:, 3:],
        )

    def height_mm(self, board_mm: np.ndarray) -> np.ndarray:
        """Return how far the paper lies behind its plane, at points (..., 2) measured from the board's middle."""
        if not self.shared[FLATNESS].any():
            return np.zeros(board_mm.shape[:-1])
        return height_terms(board_mm / self.half_board_mm) @ self.shared[FLATNESS]

    @property
    def bow_mm(self) -> float:
        """The bow is measured from peak to valley."""
        grid_mm = np.dstack(np.meshgrid(*np.linspace(-self.half_board_mm, self.half_board_mm, 9).T))
        return float(np.ptp(self.height_mm(grid_mm)))

    def intersect(self, stop: int, origins_mm: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find where lines meet the paper, in the camera frame (..., 3) and from the board's middle (..., 2)."""
        rotation = self.rotations[stop]
        origins, towards = (origins_mm - self.centres_mm[stop]) @ rotation, directions @ rotation
        reach = -origins[..., 2:] / towards[..., 2:]
        reach = reach + self.height_mm((origins + reach * towards)[..., :2])[..., None] / towards[..., 2:]
        return origins_mm + reach * directions, (origins + reach * towards)[..., :2]

    def pixels_of(self, points_mm: np.ndarray, board_mm: np.ndarray) -> np.ndarray:
        """Project what `intersect` gave. Points far from the board or the view get a pixel far outside the image."""
        near_the_board = (np.abs(board_mm) < 1.3 * self.half_board_mm).all(-1)
        # Distortion can fold distant points back into the image.
        widest_slope = np.linalg.norm(self.corner_slopes, axis=1).max()
        in_view = np.linalg.norm(points_mm[..., :2], axis=-1) < 1.2 * widest_slope * points_mm[..., 2]
        pixels, kept = np.full(board_mm.shape, -1e6), near_the_board & in_view
        if kept.any():
            pixels[kept] = self.camera.project(points_mm[kept])
        return pixels

    @cached_property
    def corner_slopes(self) -> np.ndarray:
        """Return x / z and y / z of the rays through the image's corners, (4, 2)."""
        corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (self.camera.width, self.camera.height)
        return self.camera.undistort(corners)

    def project(self, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return pixels (n, 2), and their Jacobians by the point (n, 2, 3) and by the intrinsics (n, 2, 9)."""
        camera = self.camera
        pixels, jacobian = cv2.projectPoints(points_mm, np.zeros(3), np.zeros(3), camera.matrix, camera.distortion)
        jacobian = jacobian.reshape(len(points_mm), 2, -1)
        return pixels.reshape(-1, 2), jacobian[..., 3:6], jacobian[..., 6:15] @ _OPENCV_FROM_OURS
