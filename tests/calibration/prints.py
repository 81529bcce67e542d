"""Photographs of any print, with the faults of real cameras, projectors and printers, and the true pixels."""

from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.core.board import Board
from nelu3d.core.camera import CameraModel
from tests.calibration.board_photos import BOARD, CAMERA, PX_PER_MM, exposed, printed, rotation

RING = BOARD
FULL = Board(columns=12, rows=10, square_mm=15, marker_mm=10.5, border=0)
CHESSBOARD = Board(type="chessboard", columns=11, rows=8, square_mm=16)
CIRCLES = Board(type="circles", columns=9, rows=7, square_mm=20)
STAGGERED = Board(type="circles", columns=6, rows=9, square_mm=14, asymmetric=True)


def changed(board, **changes):
    return Board(**board.model_dump() | changes)


@dataclass
class Shot:
    board: Board = RING
    camera: CameraModel = CAMERA
    degrees: tuple = (5, -12, 3)
    centre_mm: tuple = (2, -1, 420)
    ink: float = 0.06
    paper: float = 0.86
    ink_spread_px: int = 0  # in tenths of a millimetre
    blur_px: float = 0.7
    electrons: float = 20_000
    webcam: bool = False  # a tone curve, sharpening and JPEG
    projector_grid: float = 0.0  # how deeply the gaps between its pixels darken the light
    lit_columns: slice = None

    @property
    def rotation(self):
        return rotation(self.degrees)

    def pixels(self, points_mm):
        return self.camera.project(
            (points_mm - [*np.divide(self.board.size_mm, 2), 0]) @ self.rotation.T + self.centre_mm
        )

    def error_px(self, corners):
        return np.sqrt(np.mean((corners.pixels - self.pixels(corners.points_mm)) ** 2))

    def photo(self):
        """Twelve bits in uint16, or a webcam's eight, under light that fades to the left."""
        pixel_mm = self.centre_mm[2] / self.camera.focal_px
        sheet = printed(self.board, self.ink_spread_px, 0.6 * pixel_mm * PX_PER_MM, self.ink, self.paper)
        turn = self.rotation.astype(np.float32)
        rays, eye = self.camera.rays @ turn, -np.float32(self.centre_mm) @ turn
        xy = eye[:2] - rays[..., :2] * eye[2] / rays[..., 2:] + np.float32(self.board.size_mm) / 2
        level = exposed(sheet, xy, self._light(), self.blur_px, self.electrons, np.random.default_rng(1))
        if not self.webcam:
            return np.rint(level * 4095).astype(np.uint16)
        toned = 255 * level ** (1 / 2.2)
        sharpened = np.clip(2 * toned - cv2.GaussianBlur(toned, (0, 0), 1.3), 0, 255).astype(np.uint8)
        return cv2.imdecode(cv2.imencode(".jpg", sharpened, [cv2.IMWRITE_JPEG_QUALITY, 90])[1], cv2.IMREAD_UNCHANGED)

    def _light(self):
        rows, columns = np.indices((self.camera.height, self.camera.width), np.float32)
        light = 0.35 + 0.65 * columns / self.camera.width
        if self.projector_grid:
            light *= 1 - self.projector_grid * (np.cos(columns * 1.7) + np.cos(rows * 1.7) + 2) / 4
        if self.lit_columns:
            light[:, np.delete(np.arange(self.camera.width), self.lit_columns)] *= 0.001
        return light
