"""The board as a gauge: once a fit has found the lens and the print's shape, its corners place it without any light."""

from dataclasses import replace

import cv2
import numpy as np

from nelu3d.calibration.camera.bundle import FLATNESS, PRINT, Bundle, print_terms
from nelu3d.calibration.target.detection import Corners
from nelu3d.core.board import Board
from nelu3d.core.calibration_summary import BoardShape, CalibrationSummary
from nelu3d.core.camera import CameraModel

_SHAPE = np.r_[PRINT, FLATNESS]


def shape_of(bundle: Bundle) -> BoardShape:
    return BoardShape(size_mm=(2 * bundle.half_board_mm).tolist(), terms=bundle.shared[_SHAPE].tolist())


def place_board(corners: Corners, board: Board, summary: CalibrationSummary) -> Bundle:
    """Make a bundle of this one pose. A board other than the calibration's is taken to be flat and true to size."""
    camera, shape = CameraModel.from_json(summary.camera), summary.board_shape
    bundle = Bundle.guess([corners], board.size_mm, camera)
    if not (shape and np.allclose(shape.size_mm, board.size_mm) and len(shape.terms) == len(_SHAPE)):
        return bundle
    shared = bundle.shared.copy()
    shared[_SHAPE] = shape.terms
    bundle = replace(bundle, shared=shared)
    board_mm = corners.points_mm[:, :2] - bundle.half_board_mm
    printed_mm = board_mm + print_terms(board_mm) @ shared[PRINT]
    points_mm = np.c_[printed_mm, bundle.height_mm(board_mm) if corners.anchored else np.zeros(len(board_mm))]
    start = cv2.Rodrigues(bundle.rotations[0])[0], bundle.centres_mm[0].copy()[:, None]
    turn, centre_mm = cv2.solvePnPRefineLM(points_mm, corners.pixels, camera.matrix, camera.distortion, *start)
    return replace(bundle, rotations=cv2.Rodrigues(turn)[0][None], centres_mm=centre_mm.T)
