"""The printed board is a surface, which is mounted on the stage or held. Its origin is at its middle."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates

from nelu3d.core.board import Board
from nelu3d.core.board_print import cells
from nelu3d.drivers.virtual.scenes import Finish
from nelu3d.drivers.virtual.shapes import CENTRE_Z, HALF_DEPTH, Pose, column, dot, turn, unit
from nelu3d.profiles.virtual import VirtualSettings

_PAPER, _INK = 0.85, 0.05


class Print:
    """The ink is kept as a summed-area table. Any box's mean is then exact, so corners have no bias."""

    def __init__(self, board: Board, settings: VirtualSettings) -> None:
        x_mm, y_mm, white = cells(board)
        print_scale = 1 if board.measured_width_mm or board.measured_height_mm else settings.print_scale
        width, height = (side * print_scale / settings.scale for side in board.size_mm)
        self._edges = (x_mm / x_mm[-1] - 0.5) * width, (y_mm / y_mm[-1] - 0.5) * height
        areas = np.outer(np.diff(self._edges[1]), np.diff(self._edges[0]))
        self._ink_area = np.pad((areas * ~white).cumsum(0).cumsum(1), ((1, 0), (1, 0)))
        square = column(width / board.squares[0], height / board.rows)
        self.half_size = column(width / 2, height / 2)
        self.half_paper = self.half_size + 0.75 * square
        self.half_blank = self.half_size - board.border * square if board.border else 0 * square

    def albedo(self, centres: np.ndarray, half_boxes: np.ndarray) -> np.ndarray:
        reach = np.abs(centres)
        printed = (reach + half_boxes > self.half_blank).any(0) & (reach - half_boxes < self.half_size).all(0)
        centres, half_boxes = (values.compress(printed, 1).astype(float) for values in (centres, half_boxes))
        (left, right), (top, bottom) = (
            [np.interp(centre + side * half, edges, np.arange(len(edges))) for side in (-1, 1)]
            for centre, half, edges in zip(centres, half_boxes, self._edges, strict=True)
        )
        sums = map_coordinates(
            self._ink_area, [[bottom, top, bottom, top], [right, left, left, right]], order=1, mode="nearest"
        )
        albedo = np.full(len(printed), _PAPER, np.float32)
        albedo[printed] += (_INK - _PAPER) * (sums[0] + sums[1] - sums[2] - sums[3]) / (4 * half_boxes.prod(0))
        return albedo


@dataclass(frozen=True, eq=False)
class Sheet:
    print: Print
    pose: Pose
    bow_mm: float
    finish = Finish(_PAPER, 0)

    def depth(self, rays: np.ndarray) -> np.ndarray:
        eye, directions = self.pose.local(column(0, 0, 0)), self.pose.rotation.T @ rays
        depth = -eye[2] / directions[2]
        for _ in range(3 if self.bow_mm else 0):
            spread = np.minimum(((eye[:2] + depth * directions[:2]) / self.print.half_size) ** 2, 2)
            depth = (self.bow_mm * (spread.mean(0) - 1) - eye[2]) / directions[2]
        on_paper = (np.abs(eye[:2] + depth * directions[:2]) < self.print.half_paper).all(0)
        return np.where(on_paper, depth, np.inf)

    def normals(self, points: np.ndarray) -> np.ndarray:
        if not self.bow_mm:
            return -self.pose.rotation[:, 2:]
        slopes = self.bow_mm * self.pose.local(points)[:2] / self.print.half_size**2
        return unit(self.pose.rotation[:, :2] @ slopes - self.pose.rotation[:, 2:])

    def paint(self, points: np.ndarray, pitch: np.ndarray) -> tuple[np.ndarray, float]:
        # How far a step to the next sample, across and down the image, moves along each of the board's axes.
        rotation = self.pose.rotation
        along = rotation.T @ points
        lean = along[:2] / along[2]
        across, down = ((rotation[axis, :2, None] - lean * rotation[axis, 2]) * pitch[axis] for axis in (0, 1))
        return self.print.albedo(self.pose.local(points)[:2], points[2] * np.sqrt(across**2 + down**2) / 2), 0

    def clearance(self, points: np.ndarray, to_light: np.ndarray) -> np.ndarray:
        starts, directions = self.pose.local(points), self.pose.rotation.T @ to_light
        run = np.maximum(starts[2], 1) / np.maximum(-directions[2], 1e-3)
        beyond_edge = (np.abs(starts[:2] + run * directions[:2]) - self.print.half_paper).max(0)
        return np.where(starts[2] > 2 * abs(self.bow_mm) + 1, beyond_edge / run, 1)


class Mount:
    """Neither the board nor its stage is quite square to the camera, as on any real bench."""

    def __init__(self, settings: VirtualSettings) -> None:
        rng = np.random.default_rng([settings.seed, 1])
        self._settings = settings
        self._middle = Pose(turn(*rng.uniform(-1, 1, 3) * (3, 3, 0.6)), column(*rng.uniform(-1, 1, 2), CENTRE_Z))
        self._axis = unit(column(*rng.uniform(-0.02, 0.02, 2), 1))

    def pose(self, stage_mm: float) -> Pose:
        settings = self._settings
        share = (float(stage_mm) - settings.near_mm) / (settings.far_mm - settings.near_mm) - 0.5
        rotation = turn(share * settings.stage_pitch_deg) @ self._middle.rotation
        return Pose(rotation, self._middle.origin + 2 * HALF_DEPTH * share * self._axis)

    def sweeps(self, points: np.ndarray, half_blank: np.ndarray) -> np.ndarray:
        """Return whether the white middle passes through each point between the near and far ends."""
        normal = self._middle.rotation[:, 2:]
        travel = dot(points - self._middle.origin, normal) / dot(self._axis, normal)
        on_board = self._middle.local(points - travel * self._axis)[:2]
        return (np.abs(travel) <= HALF_DEPTH + 1e-3) & (np.abs(on_board) <= half_blank).all(0)


def held_pose(view_index: int) -> Pose:
    """The board is shifted towards each corner and side of the image in turn, and tilted another way each time."""
    shift, lean = np.radians(45 + 135 * view_index), np.radians(20 + 137.5 * view_index)
    tilt_deg = 22 + 4 * (view_index % 3)
    rotation = turn(tilt_deg * np.cos(lean), tilt_deg * np.sin(lean)) @ turn(0, 0, 7 * np.sin(2.4 * view_index))
    return Pose(rotation, column(34 * np.cos(shift), 24 * np.sin(shift), CENTRE_Z + 10 * (view_index % 4)))


def propped_pose(
    ray: np.ndarray, offset_mm: float, far_side_deg: float, tilt_deg: float, rng: np.random.Generator
) -> Pose:
    """Return this pose with the errors of a hand. `ray` is x / z and y / z of the board's middle."""
    side = np.radians(far_side_deg)
    rotation = turn(tilt_deg * np.sin(side), -tilt_deg * np.cos(side)) @ turn(*rng.uniform(-3, 3, 3))
    return Pose(rotation, column(*ray, 1) * np.float32(CENTRE_Z + offset_mm) + column(*rng.uniform(-4, 4, 3)))
