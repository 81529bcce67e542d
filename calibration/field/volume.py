"""The volume that a sweep supports, and where that support is thin."""

import cv2
import numpy as np

from nelu3d.calibration.light.stops import Stops
from nelu3d.reconstruction.field.light_rays import Volume

_MIN_STOPS = 2  # that must have caught a light ray
_THIN_SHARE = 0.5
_MAX_GAP = 0.35  # of the volume's depth
_SIDES = {"left side": (0, -1), "right side": (0, 1), "top": (1, -1), "bottom": (1, 1)}


def margin_of(stops: Stops) -> float:
    """Boards propped by hand have a ragged outline, and stripes can be followed this share of it further each way."""
    return 0.0 if stops.track.fit.problem.stage else 0.15


def bound_volume(stops: Stops) -> Volume:
    """Put a box about the boards. Within it, only the light rays that the field knows are used."""
    bundle, track = stops.bundle, stops.track
    if not track.fit.problem.stage:
        points_mm = np.vstack([track.outline_in_camera(stop) for stop in stops.used]) @ stops.beam.axes
        low, high = points_mm.min(0), points_mm.max(0)
        size_mm = (high - low) * (1 + 2 * np.array([margin_of(stops)] * 2 + [0]))
        return Volume(np.c_[2 * stops.beam.axes.T, -low - high] / size_mm[:, None])
    near_mm, far_mm = bundle.centres_mm[[stops.near_to_far[0], stops.near_to_far[-1]]]
    half_mm = bundle.half_board_mm - (track.board.blank_mm[:2] if track.board.blank_mm else 0)
    attitude = bundle.rotations[stops.near_to_far[len(stops.used) // 2]]
    box_from_camera = np.linalg.inv(np.c_[attitude[:, :2] * half_mm, (far_mm - near_mm) / 2])
    return Volume(np.c_[box_from_camera, -box_from_camera @ (near_mm + far_mm) / 2])


def describe_thin_places(stops: Stops, volume: Volume) -> list[str]:
    """Tell the operator where the board was seldom seen. Sides are as the camera sees them."""
    camera, corners_mm = stops.bundle.camera, volume.corners_mm
    inset = 0.02 + margin_of(stops) / (1 + 2 * margin_of(stops))
    shares = np.dstack(np.meshgrid(*[np.linspace(inset, 1 - inset, 15)] * 2)).reshape(-1, 2)
    middle_mm = (corners_mm[:4] + corners_mm[4:]) / 2
    points_mm = middle_mm[0] + shares @ (middle_mm[[1, 3]] - middle_mm[0])
    pixels = camera.project(points_mm)
    in_view = ((pixels > 0) & (pixels < (camera.width, camera.height))).all(1)
    pixels, rays = pixels[in_view], stops.beam.coordinates(points_mm[in_view])[:, :2]
    outlines = [np.float32(outline[:, :2]) for outline in stops.outlines.values()]
    counts = np.array([sum(cv2.pointPolygonTest(o, ray, False) > 0 for o in outlines) for ray in rays.tolist()])
    sentences = []
    for side, (axis, sign) in _SIDES.items() if len(rays) else ():
        outer = sign * pixels[:, axis] >= np.percentile(sign * pixels[:, axis], 75)
        if np.mean(counts[outer] < _MIN_STOPS) > _THIN_SHARE:
            sentences.append(f"The board was seen fewer than twice in most of the volume's {side}.")

    spans = sorted((outline[:, 2].min(), outline[:, 2].max(), stop) for stop, outline in stops.outlines.items())
    for index, (start, _, stop) in enumerate(spans[1:], 1):
        _, end, before = max(spans[:index], key=lambda span: span[1])
        if start - end > _MAX_GAP * np.ptp(stops.depth_range):
            near_mm, far_mm = stops.bundle.centres_mm[[before, stop], 2]
            sentences.append(f"The board was never between {near_mm:.0f} and {far_mm:.0f} mm from the camera.")
    return sentences
