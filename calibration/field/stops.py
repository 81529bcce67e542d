"""The stops of a tracked sweep as planes of measured light.

The sweep frame has the board's axes, with its origin in the centre of the board at the middle of the travel. Every
stop is then a plane of constant z.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from nelu3d.calibration.poses.motion import bow_terms
from nelu3d.calibration.poses.tracking import Track
from nelu3d.reconstruction.field.geometry import Volume
from nelu3d.reconstruction.observations.noise import Noise
from nelu3d.reconstruction.observations.normalised import Observations

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal

_MIN_SIGNAL_TO_NOISE = 3.0
_EDGE_SLOPE = 0.08  # of log brightness per pixel; steeper is the edge of some ink, which shifts the reading
_RELIEF_NODES = 48
_EDGE_WEIGHT = 50  # enough to know a light ray that no stop saw better, and too little to harm the others


@dataclass(frozen=True, eq=False)
class StopLight:
    readings: Observations
    weight: np.ndarray  # (height, width), about 1 / variance of the colour; 0 where it cannot be trusted
    on_ink_edge: np.ndarray  # (height, width)

    def sound(self) -> np.ndarray:
        """Where the board is white and well lit."""
        return (self.weight > 0.1 * np.percentile(self.weight[::8, ::8], 95)) & ~self.on_ink_edge


class Stops:
    def __init__(self, track: Track) -> None:
        self.track, self.camera = track, track.camera
        motion = track.motion
        self.half_board_mm = np.array(track.board.size_mm) / 2
        self.half_travel_mm = motion.travel_mm[-1] / 2
        origin = (
            motion.camera_from_board[:, :2] @ self.half_board_mm + motion.origin_mm + self.half_travel_mm * motion.axis
        )
        self.camera_from_sweep = np.vstack([np.column_stack([motion.camera_from_board, origin]), [0, 0, 0, 1]])
        self.sweep_from_camera = np.linalg.inv(self.camera_from_sweep)
        self.axis = motion.axis @ motion.camera_from_board
        self.centres_mm = (motion.travel_mm[:, None] - self.half_travel_mm) * self.axis
        self.pixel_mm = float(origin[2]) / self.camera.focal_px
        self.has_relief = bool(motion.bow_mm.any() or motion.tip.any())
        self.first = Capture.read(track.stops[len(track.stops) // 2].folder)
        self.noise = Noise.of(self.first)
        self._require_exposure(len(self) // 2)

    def __len__(self) -> int:
        return len(self.centres_mm)

    def name(self, index: int) -> str:
        return self.track.stops[index].folder.name

    def _require_exposure(self, index: int) -> None:
        light = self.light(index)
        usable, clipped = np.count_nonzero(light.weight), np.count_nonzero(light.readings.white_clipped())
        if clipped > max(usable / 2, light.weight.size / 50):
            raise Refusal(f"The board is overexposed at stop {self.name(index)}. Sweep again with a shorter exposure.")
        if usable < light.weight.size / 50:
            raise Refusal(
                f"No light from the projector shows at stop {self.name(index)}: white is no brighter than black. "
                "Check that the projector lights the board, and that the camera waits for each picture."
            )

    def volume(self) -> Volume:
        blank = self.track.board.blank_mm
        half = self.half_board_mm - (blank[:2] if blank else 0)
        sweep_from_box = np.column_stack([np.diag([*half, 0])[:, :2], self.axis * self.half_travel_mm])
        return Volume(np.linalg.solve(sweep_from_box, self.sweep_from_camera[:3]))

    def light(self, index: int) -> StopLight:
        capture = Capture.read(self.track.stops[index].folder)
        if len(capture.patterns) != len(self.first.patterns) or capture.white.shape != self.first.white.shape:
            raise Refusal(
                f"Stop {self.name(index)} has {_contents(capture)}, but stop {self.name(len(self) // 2)} has "
                f"{_contents(self.first)}. Restore the missing files, or remove that stop's folder."
            )
        readings = Observations.of(capture, self.noise)
        ratio = cv2.blur(readings.signal_to_noise, (3, 3))
        edges = cv2.morphologyEx(ratio, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 2 * _EDGE_SLOPE * ratio + 2
        clipped = np.zeros(ratio.shape, bool)
        for frame in (capture.white, *capture.patterns):
            clipped |= np.atleast_3d(frame >= capture.clip_level).any(2) if frame.max() >= capture.clip_level else False
        unusable = cv2.dilate((clipped | (ratio < _MIN_SIGNAL_TO_NOISE)).view(np.uint8), None)
        edges, weight = cv2.dilate(edges.view(np.uint8), None).view(np.bool_), ratio**2
        np.minimum(weight, _EDGE_WEIGHT, out=weight, where=edges)
        return StopLight(readings, weight * (unusable == 0), edges)

    def pixel_maps(
        self, index: int, plane_from_grid: np.ndarray, size: tuple[int, int], lens: np.ndarray | None = None
    ) -> np.ndarray:
        """The camera pixel (2, rows, columns) that saw each node of a grid on a stop's plane; -1 off the board.

        `plane_from_grid` is a (2, 3) affine map to the sweep frame's x and y, and `size` is (columns, rows).
        With a `lens`, each node follows its light ray from the plane to where a bowed or tipped board really was.
        """
        centre = self.centres_mm[index]
        sweep_from_grid = np.vstack([plane_from_grid, [0, 0, centre[2]], [0, 0, 1]])
        grid_from_ray = np.linalg.inv(self.camera_from_sweep[:3] @ sweep_from_grid)
        maps = np.stack(
            cv2.initUndistortRectifyMap(
                self.camera.matrix, self.camera.distortion, grid_from_ray, np.eye(3), size, cv2.CV_32FC1
            )
        )
        if lens is not None and self.has_relief:
            maps += self._relief_shift(index, plane_from_grid, size, lens)
        outline = np.linalg.solve(plane_from_grid[:, :2], (self.visible_outline(index) - plane_from_grid[:, 2]).T).T
        on_board = cv2.fillConvexPoly(np.zeros(size[::-1], np.uint8), np.int32(outline * 16), 1, shift=4)
        np.copyto(maps, -1, where=on_board == 0)
        return maps

    def relief_mm(self, index: int, plane_mm: np.ndarray) -> np.ndarray:
        """How far behind a stop's plane the board was, at x and y (..., 2) in the sweep frame."""
        motion, off_centre = self.track.motion, plane_mm - self.centres_mm[index, :2]
        bow = bow_terms(self.track.board, off_centre + self.half_board_mm) @ motion.bow_mm
        return bow + off_centre @ motion.tip[index]

    def bow_mm(self) -> float:
        across = np.dstack(np.meshgrid(*np.linspace(0, 2 * self.half_board_mm, 9).T))
        return float(np.ptp(bow_terms(self.track.board, across) @ self.track.motion.bow_mm))

    def _relief_shift(
        self, index: int, plane_from_grid: np.ndarray, size: tuple[int, int], lens: np.ndarray
    ) -> np.ndarray:
        nodes = np.meshgrid(*((np.arange(_RELIEF_NODES) + 0.5) * extent / _RELIEF_NODES - 0.5 for extent in size))
        plane_mm = np.dstack(nodes).reshape(-1, 2) @ plane_from_grid[:, :2].T + plane_from_grid[:, 2]
        z, one = self.centres_mm[index, 2], np.ones(len(plane_mm))
        along_light = np.column_stack(
            [lens[2] * (plane_mm + lens[:2] * z) / (1 + lens[2] * z) - lens[:2], one, 0 * one]
        )
        flat = np.column_stack([plane_mm, z * one, one])
        bowed = flat + along_light * self.relief_mm(index, plane_mm)[:, None]
        before, after = (self.camera.project(points @ self.camera_from_sweep[:3].T) for points in (flat, bowed))
        return np.stack(
            [cv2.resize(part.reshape(_RELIEF_NODES, -1), size) for part in (after - before).T.astype(np.float32)]
        )

    def visible_outline(self, index: int) -> np.ndarray:
        """The convex part of the board that is in view, as x and y in the sweep frame."""
        centre = self.centres_mm[index]
        border = self.camera.rays[[0, 0, -1, -1], [0, -1, -1, 0]] @ self.sweep_from_camera[:3, :3].T
        eye = self.sweep_from_camera[:3, 3]
        view = eye[:2] + border[:, :2] * ((centre[2] - eye[2]) / border[:, 2:])
        board = centre[:2] + self.half_board_mm * [(-1, -1), (1, -1), (1, 1), (-1, 1)]
        return cv2.intersectConvexConvex(np.float32(view), np.float32(board))[1].reshape(-1, 2)


def _contents(capture: Capture) -> str:
    height, width = capture.white.shape[:2]
    return f"{len(capture.patterns)} {'mono' if capture.white.ndim == 2 else 'colour'} patterns of {width} x {height}"
