"""Least squares over every corner of a sweep: one rotation, one origin, one axis, and each stop's travel.

On request the print's stretch, the board's bow, the stage's pitch and the lens are fitted too. Travels are eliminated
stop by stop (a Schur complement), so the work grows only with the number of corners.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from nelu3d.calibration.camera.intrinsics import LensBelief, lens_of, project_with_slopes, with_lens
from nelu3d.calibration.poses.motion import bow_terms
from nelu3d.calibration.target.detection import Corners

from nelu3d.core.board import Board
from nelu3d.core.camera import CameraModel

# The columns of the unknowns that all stops share.
TURN, ORIGIN, START, AXIS = np.r_[0:3], np.r_[3:5], np.r_[5:6], np.r_[6:8]
STRETCH, BOW, LENS, TIP = np.r_[8:10], np.r_[10:13], np.r_[13:22], np.r_[22:24]
UNKNOWNS = 24
LEAST_NOISE_PX = 0.002


@dataclass(frozen=True, eq=False)
class Geometry:
    camera: CameraModel
    camera_from_board: np.ndarray
    centre_mm: np.ndarray  # the middle of the board at travel 0
    axis: np.ndarray
    travel_mm: np.ndarray  # (stops,)
    stretch: np.ndarray  # the print is 1 + s[0] wide and 1 - s[0] high, and sheared by s[1]
    bow_mm: np.ndarray
    tip_per_mm: np.ndarray  # how the board's slopes along its x and y change with travel


@dataclass(frozen=True, eq=False)
class Beliefs:
    """What is known beforehand, as one sigma. Whatever is None is held as it is."""

    stretch: float | None = None
    bow_mm: float | None = None
    tip_per_mm: float | None = None
    lens: LensBelief | None = None
    travel_mm: np.ndarray | None = None  # the stage's reading at each stop
    travel_sigma_mm: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Adjusted:
    geometry: Geometry
    noise_px: float  # one sigma of one coordinate, outliers aside
    reprojection_px: float  # root mean square distance, outliers aside
    stop_error_px: np.ndarray  # (stops,) median distance
    travel_sigma_mm: np.ndarray  # (stops,)
    covariance: np.ndarray  # (UNKNOWNS, UNKNOWNS)
    surprise: float  # the largest departure of the print from its belief, in sigmas


def first_guess(seen: list[Corners], board: Board, camera: CameraModel) -> Geometry:
    """The rotation that most of the best views agree on, then a line through the board's places."""
    fullest = sorted(seen, key=lambda corners: -np.linalg.det(np.cov(corners.points_mm[:, :2].T)))[:7]
    turns = [cv2.solvePnP(c.points_mm, c.pixels, camera.matrix, camera.distortion)[1] for c in fullest]
    rotations = np.array([cv2.Rodrigues(turn)[0] for turn in turns])
    rotation = rotations[np.abs(rotations[:, None] - rotations).sum((1, 2, 3)).argmin()]

    def centre_mm(corners: Corners) -> np.ndarray:
        slopes = camera.undistort(corners.pixels)
        off_ray = np.dstack([np.broadcast_to(np.eye(2), (len(slopes), 2, 2)), -slopes])
        turned = (corners.points_mm - [*np.divide(board.size_mm, 2), 0]) @ rotation.T
        return np.linalg.lstsq(off_ray.reshape(-1, 3), -(off_ray @ turned[..., None]).ravel())[0]

    centres = np.array([centre_mm(corners) for corners in seen])
    middle = np.median(centres, 0)
    axis = np.linalg.svd(centres - middle, full_matrices=False)[2][0]
    axis = axis * np.copysign(1, axis @ rotation[:, 2])
    return Geometry(camera, rotation, middle, axis, (centres - middle) @ axis, np.zeros(2), np.zeros(3), np.zeros(2))


def adjust(seen: list[Corners], board: Board, geometry: Geometry, beliefs: Beliefs) -> Adjusted:
    """Gauss-Newton with Cauchy weights."""
    counts = [len(corners.ids) for corners in seen]
    stop, starts = np.repeat(np.arange(len(seen)), counts), np.cumsum([0, *counts[:-1]])
    points_mm, pixels = np.vstack([c.points_mm[:, :2] for c in seen]), np.vstack([c.pixels for c in seen])
    free = _free_columns(beliefs)
    for _ in range(30):
        predicted, by_shared, by_travel = _linearise(geometry, board, points_mm, stop)
        error = pixels - predicted
        distance = np.linalg.norm(error, axis=1)
        noise_px = max(float(np.median(distance)) / 1.177, LEAST_NOISE_PX)
        # A corner's error is much the same at every stop, so more stops do not make the shared unknowns surer.
        weight = 1 / (1 + (distance / (5 * noise_px)) ** 2) / (noise_px**2 * len(seen))
        by_shared = by_shared[..., free]
        weighted = (by_shared * weight[:, None, None]).reshape(-1, len(free))
        information, pull = _prior(geometry, beliefs)
        normal = weighted.T @ by_shared.reshape(-1, len(free)) + information[np.ix_(free, free)]
        gradient = weighted.T @ error.ravel() + pull[free]
        weighted_travel = by_travel * weight[:, None]
        coupling = np.add.reduceat(np.einsum("nck,nc->nk", by_shared, weighted_travel), starts)
        own = np.add.reduceat((weighted_travel * by_travel).sum(1), starts)
        own_gradient = np.add.reduceat((weighted_travel * error).sum(1), starts)
        travel_sigma_mm = 1 / np.sqrt(own * len(seen))
        if beliefs.travel_mm is not None and beliefs.travel_sigma_mm is not None:
            own = own + beliefs.travel_sigma_mm**-2
            own_gradient = own_gradient + (beliefs.travel_mm - geometry.travel_mm) / beliefs.travel_sigma_mm**2

        reduced = normal - coupling.T @ (coupling / own[:, None])
        scale = 1 / np.sqrt(np.outer(np.diag(normal), np.diag(normal)) + 1e-30)
        inverse = np.linalg.inv(reduced * scale + 1e-13 * np.eye(len(free))) * scale
        step = np.zeros(UNKNOWNS)
        step[free] = inverse @ (gradient - coupling.T @ (own_gradient / own))
        travel_step = (own_gradient - coupling @ step[free]) / own
        geometry = _moved(geometry, step, travel_step)
        change_px = by_shared @ step[free] + by_travel * travel_step[stop, None]
        if np.sqrt(np.mean(change_px**2)) < 0.01 * noise_px:
            break

    covariance = np.zeros((UNKNOWNS, UNKNOWNS))
    covariance[np.ix_(free, free)] = inverse
    return Adjusted(
        geometry,
        noise_px,
        float(np.sqrt(np.mean(distance[distance < 6 * noise_px] ** 2))),
        np.array([np.median(part) for part in np.split(distance, starts[1:])]),
        travel_sigma_mm,
        covariance,
        float(np.abs(geometry.stretch).max() / (beliefs.stretch or np.inf)),
    )


def _free_columns(beliefs: Beliefs) -> np.ndarray:
    optional = (beliefs.travel_mm, START), (beliefs.stretch, STRETCH), (beliefs.bow_mm, BOW), (beliefs.lens, LENS)
    free = [columns for belief, columns in (*optional, (beliefs.tip_per_mm, TIP)) if belief is not None]
    return np.concatenate([TURN, ORIGIN, AXIS, *free])


def _prior(geometry: Geometry, beliefs: Beliefs) -> tuple[np.ndarray, np.ndarray]:
    information, away = np.zeros((UNKNOWNS, UNKNOWNS)), np.zeros(UNKNOWNS)
    away[STRETCH], away[BOW], away[TIP] = geometry.stretch, geometry.bow_mm, geometry.tip_per_mm
    information[TIP, TIP] = (beliefs.tip_per_mm or np.inf) ** -2
    information[STRETCH, STRETCH] = (beliefs.stretch or np.inf) ** -2
    information[BOW, BOW] = (beliefs.bow_mm or np.inf) ** -2
    if beliefs.lens:
        information[np.ix_(LENS, LENS)] = beliefs.lens.information
        away[LENS] = lens_of(geometry.camera) - beliefs.lens.mean
    return information, -information @ away


def _basis(axis: np.ndarray) -> np.ndarray:
    """Two directions across the axis, then the axis, as columns."""
    return np.c_[np.linalg.svd(axis[None])[2][1:].T, axis]


def _linearise(geometry: Geometry, board: Board, points_mm: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, ...]:
    """Pixels (n, 2), and their slopes by the shared unknowns (n, 2, UNKNOWNS) and by the stop's travel (n, 2)."""
    x, y = (points_mm - np.divide(board.size_mm, 2)).T
    flat = np.zeros_like(x)
    by_stretch = np.stack([np.c_[x, -y, flat], np.c_[y, x, flat] / 2], -1)
    travel_mm = geometry.travel_mm[stop, None]
    by_bow, by_tip = bow_terms(board, points_mm), np.c_[x, y] * travel_mm
    on_board = np.c_[x, y, by_bow @ geometry.bow_mm + by_tip @ geometry.tip_per_mm] + by_stretch @ geometry.stretch
    turned = on_board @ geometry.camera_from_board.T
    pixels, by_point, by_lens = project_with_slopes(
        geometry.camera, turned + geometry.centre_mm + travel_mm * geometry.axis
    )
    by_board, by_centre = by_point @ geometry.camera_from_board, by_point @ _basis(geometry.axis)
    slopes = [
        np.cross(turned[:, None], by_point),
        by_centre,
        by_centre[..., :2] * travel_mm[..., None],
        by_board @ by_stretch,
        by_board[..., 2:] * by_bow[:, None],
        by_lens,
        by_board[..., 2:] * by_tip[:, None],
    ]
    return pixels, np.concatenate(slopes, -1), by_centre[..., 2]


def _moved(geometry: Geometry, step: np.ndarray, travel_step_mm: np.ndarray) -> Geometry:
    basis = _basis(geometry.axis)
    axis = geometry.axis + basis[:, :2] @ step[AXIS]
    camera = geometry.camera
    return replace(
        geometry,
        camera=with_lens(camera, lens_of(camera) + step[LENS]) if step[LENS].any() else camera,
        camera_from_board=cv2.Rodrigues(step[TURN])[0] @ geometry.camera_from_board,
        centre_mm=geometry.centre_mm + basis @ step[np.r_[ORIGIN, START]],
        axis=axis / np.linalg.norm(axis),
        travel_mm=geometry.travel_mm + travel_step_mm,
        stretch=geometry.stretch + step[STRETCH],
        bow_mm=geometry.bow_mm + step[BOW],
        tip_per_mm=geometry.tip_per_mm + step[TIP],
    )
