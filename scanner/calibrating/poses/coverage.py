"""How much of the volume the board has visited, counted in cells of the image at three depths.

The first pose marks the middle of the volume. Sideways, it is whatever the camera sees and the projector lights.
"""

from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from nelu3d.core.board import Board
from nelu3d.core.camera import CameraModel
from nelu3d.scanner.calibrating.poses.rough_poses import BoardPose, PoseRecord, estimate_camera, grid_shape
from nelu3d.scanner.operators import EDGES, Edge, Placement

LAYERS = ("near", "middle", "far")
MIN_TILT_DEG = 12

_MIDDLE_REACH = 0.3  # of the volume's depth, each way
_DEPTH_PER_WIDTH = 0.4  # the volume's depth, unless the profile gives it
_TOUCHING = 0.015  # of the distance from the camera
_MAX_MISSES = 3  # then something, such as the table, is taken to be in the way


@dataclass(frozen=True, eq=False)
class Volume:
    camera: CameraModel  # rough
    rays: np.ndarray  # (rows, columns, 3) through the cells' centres
    middle_mm: float  # from the camera
    depth_mm: float
    board_mm: tuple[float, float]  # across and down the image, the way up that the board was first propped

    def pose_of(self, placement: Placement) -> BoardPose:
        return BoardPose.asked(placement, self.camera, self.middle_mm, self.board_mm)

    def layers(self, depths_mm: np.ndarray) -> np.ndarray:
        """Return the cells (3, rows, columns) that depths (rows, columns) fall in."""
        share = (depths_mm - self.middle_mm) / self.depth_mm
        return np.stack([share < -_MIDDLE_REACH, np.abs(share) <= _MIDDLE_REACH, share > _MIDDLE_REACH])

    def cross(self, depths_mm: np.ndarray, others_mm: np.ndarray) -> bool:
        """Return whether two poses cross or nearly touch, which is where the fit first finds the light's direction."""
        return bool((np.abs(depths_mm - others_mm) < _TOUCHING * self.middle_mm).any())


@dataclass(frozen=True, eq=False)
class Coverage:
    volume: Volume
    poses: list[BoardPose]
    depths_mm: np.ndarray  # (poses, rows, columns): where lit board was seen, and NaN elsewhere
    wanted: np.ndarray  # (3, rows, columns) bool, by LAYERS: lit as far as is known, and within the board's reach
    covered: np.ndarray  # the same: lit board has been seen there

    @classmethod
    def of(cls, records: list[PoseRecord], board: Board, size: tuple[int, int], depth_mm: float | None) -> "Coverage":
        """`depth_mm` is that of the volume. Left out, it follows from the width of the lit view."""
        camera = estimate_camera([record.sighting for record in records], size)
        poses, rays = [BoardPose.seen(record.sighting, camera) for record in records], _cell_rays(camera)
        if not records:
            nothing = np.zeros((len(LAYERS), *rays.shape[:2]), bool)
            middle_mm = board.size_mm[0] * camera.focal_px / (0.8 * size[0])
            volume = Volume(camera, rays, middle_mm, depth_mm or _DEPTH_PER_WIDTH * board.size_mm[0], board.size_mm)
            return cls(volume, [], np.zeros((0, *rays.shape[:2])), ~nothing, nothing)

        on_board_mm = np.stack([pose.depths_mm(rays) for pose in poses])
        lit = np.array([record.lit for record in records])
        depths_mm = np.where(lit, on_board_mm, np.nan)
        middle_mm = float(poses[0].centre_mm[2])
        if depth_mm is None:  # from the first pose alone, so that the volume stays the same throughout
            first_view = rays[_lit_view(lit[:1], on_board_mm[:1])]
            depth_mm = _DEPTH_PER_WIDTH * middle_mm * float(np.ptp(first_view[:, :2], axis=0).max())
        across, down = np.abs(poses[0].camera_from_board[:2, 0])
        width_mm, height_mm = board.size_mm
        board_mm = (width_mm, height_mm) if across >= down else (height_mm, width_mm)
        volume = Volume(camera, rays, middle_mm, min(depth_mm, middle_mm), board_mm)

        covered, visited = (np.any([volume.layers(each) for each in mm], 0) for mm in (depths_mm, on_board_mm))
        misses = np.sum([volume.layers(volume.pose_of(record.asked).depths_mm(rays)) for record in records], 0)
        hopeful = _lit_view(lit, on_board_mm) & ~visited & (misses < _MAX_MISSES)
        return cls(volume, poses, depths_mm, covered | hopeful, covered)

    @property
    def shares(self) -> dict[str, float]:
        """Return the share of each layer's wanted cells that is covered."""
        shares = self.covered.sum((1, 2)) / np.maximum(self.wanted.sum((1, 2)), 1)
        return dict(zip(LAYERS, np.where(self.wanted.any((1, 2)), shares, 1).tolist(), strict=True))

    @property
    def tilts(self) -> dict[Edge, int]:
        """Return how many poses had each edge turned away from the camera."""
        edges = [pose.far_edge for pose in self.poses if pose.tilt_deg >= MIN_TILT_DEG]
        return {edge: edges.count(edge) for edge in EDGES}

    @property
    def crossings(self) -> int:
        return sum(self.volume.cross(*pair) for pair in combinations(self.depths_mm, 2))

    @property
    def outlines_px(self) -> list[np.ndarray]:
        return [pose.outline_px(self.volume.camera) for pose in self.poses]


def _cell_rays(camera: CameraModel) -> np.ndarray:
    rows, columns = grid_shape((camera.width, camera.height))
    x, y = ((np.arange(count) + 0.5) * side / count for count, side in ((columns, camera.width), (rows, camera.height)))
    rays = np.ones((rows, columns, 3))
    rays[..., :2] = camera.undistort(np.stack(np.meshgrid(x, y), -1)).reshape(rows, columns, 2)
    return rays


def _lit_view(lit: np.ndarray, on_board_mm: np.ndarray) -> np.ndarray:
    """Return the cells that the light may reach. A dark background shows none, so lit boards get a margin."""
    on_board = np.isfinite(on_board_mm)
    lit_board = (lit & on_board).any(0)
    never_lit = on_board.any(0) & ~lit_board
    beside = cv2.dilate(np.uint8(lit_board), np.ones((7, 7), np.uint8)).astype(bool)
    left, top, width, height = cv2.boundingRect(np.uint8((lit.any(0) | beside) & ~never_lit))
    view = np.zeros_like(lit_board)
    view[top : top + height, left : left + width] = True
    return view & ~never_lit
