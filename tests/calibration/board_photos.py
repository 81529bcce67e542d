"""Small rendered photographs of a board whose true place is known."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from nelu3d.core.board import Board
from nelu3d.core.board_print import draw_board
from nelu3d.core.camera import CameraModel
from nelu3d.core.images import write_png
from nelu3d.core.sweep import Stop, write_camera, write_stops

BOARD = Board(columns=12, rows=10, square_mm=15, marker_mm=10.5)
CAMERA = CameraModel(
    560, 440, np.array([[1000.0, 0, 283], [0, 1000, 216], [0, 0, 1]]), np.array([-0.2, 0.1, 0.0003, -0.0002, 0])
)
PX_PER_MM, MARGIN_MM = 10, 8


def rotation(degrees):
    x, y, roll = np.radians(degrees)
    return cv2.Rodrigues(np.array([x, y, 0]))[0] @ cv2.Rodrigues(np.array([0, 0, roll]))[0]


def printed(board, ink_spread_px, blur_px, ink=0.06, paper=0.86):
    """The sheet's albedo, with a margin."""
    white = np.pad(draw_board(board, PX_PER_MM), MARGIN_MM * PX_PER_MM, constant_values=255)
    white = cv2.erode(white, np.ones((2 * ink_spread_px + 1,) * 2, np.uint8)).astype(np.float32) / 255
    return cv2.GaussianBlur(ink + (paper - ink) * white, (0, 0), blur_px)


def exposed(sheet, on_board_mm, light, blur_px, full_well, rng):
    """Each pixel's share of its well, with noise."""
    albedo = cv2.remap(sheet, (on_board_mm + MARGIN_MM) * PX_PER_MM - 0.5, None, cv2.INTER_LINEAR)
    electrons = cv2.GaussianBlur(albedo * light, (0, 0), blur_px) * full_well
    electrons += np.sqrt(electrons + 9) * rng.standard_normal(electrons.shape, np.float32)
    return np.clip(electrons / full_well, 0, 1)


def bow_terms(board, on_board_mm):
    x, y = np.moveaxis(2 * on_board_mm[..., :2] / np.float32(board.size_mm) - 1, -1, 0)
    return np.stack([x * x, x * y, y * y], -1)


@dataclass
class Bench:
    board: Board = BOARD
    camera: CameraModel = CAMERA
    degrees: tuple = (5, -12, 3)
    centre_mm: tuple = (2, -1, 420)
    axis: tuple = (0.02, -0.01, 1)
    print_scale: tuple = (1, 1)
    ink_spread_px: int = 0  # in tenths of a millimetre
    bow_mm: tuple = (0, 0, 0)
    blur_px: float = 0.7
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(1))

    @cached_property
    def paper(self):
        return printed(self.board, self.ink_spread_px, 2.5)

    def middle_mm(self, travel_mm):
        return self.centre_mm + travel_mm * np.divide(self.axis, np.linalg.norm(self.axis))

    def points_mm(self, on_board_mm, travel_mm=0.0):
        """Where nominal board points (n, 2) really are."""
        flat = (on_board_mm[:, :2] - np.divide(self.board.size_mm, 2)) * self.print_scale
        height = bow_terms(self.board, on_board_mm) @ self.bow_mm
        return np.c_[flat, height] @ rotation(self.degrees).T + self.middle_mm(travel_mm)

    def photo(self, travel_mm=0.0):
        """Twelve bits in uint16, under light that fades to the left."""
        turn = rotation(self.degrees)
        rays, eye = self.camera.rays @ turn.astype(np.float32), (-self.middle_mm(travel_mm) @ turn).astype(np.float32)
        height = 0
        for _ in range(2 if any(self.bow_mm) else 1):
            xy = eye[:2] + rays[..., :2] * ((height - eye[2]) / rays[..., 2])[..., None]
            xy = xy / np.float32(self.print_scale) + np.float32(self.board.size_mm) / 2
            height = bow_terms(self.board, xy) @ np.float32(self.bow_mm) if any(self.bow_mm) else 0
        light = np.linspace(0.35, 1, self.camera.width, dtype=np.float32)
        return np.rint(4095 * exposed(self.paper, xy, light, self.blur_px, 20_000, self.rng)).astype(np.uint16)

    def sweep(self, folder, travels_mm):
        """White images only, which is all that tracking reads."""
        stops = [Stop(folder / f"{index:03d}", float(travel)) for index, travel in enumerate(travels_mm)]
        for stop in stops:
            stop.folder.mkdir(parents=True)
            write_png(stop.folder / "white.png", self.photo(stop.position_mm))
        self.board.write(folder / "board.json")
        write_stops(folder, stops)
        write_camera(folder, self.camera)
        return folder


def tilted_views():
    poses = [(30, 0, -25, -25), (-30, 0, 25, 25), (0, 30, 35, -20), (0, -30, -35, 20), (20, 20, 0, 0)]
    poses += [(-20, 20, 45, -35), (20, -20, -45, 35), (-20, -20, -45, -35), (15, 25, 45, 35)]
    return [Bench(degrees=(x, y, 10), centre_mm=(right, down, 450)).photo() for x, y, right, down in poses]
