"""A single view's `Result` is built here from its screened depth map: the mesh, the preview and the report."""

from functools import partial

import cv2
import numpy as np

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.images import bin_pixels, mark_simulated
from nelu3d.core.mesh import Mesh
from nelu3d.core.origin import SCALE_UNVERIFIED
from nelu3d.core.result import Result
from nelu3d.core.version import VERSION
from nelu3d.geometry.vectors import dot
from nelu3d.reconstruction.compute.kernels import kernel
from nelu3d.reconstruction.field.response import flash_in_colour
from nelu3d.reconstruction.image_formation.depth_map import link_pixels
from nelu3d.reconstruction.meshing.measuring import VOLUME_MARGIN, Measurement
from nelu3d.reconstruction.observations.neighbourhoods import dilate
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.status import PixelStatus
from nelu3d.reconstruction.observations.view import place_pixels, take_pixels
from nelu3d.reconstruction.settings import Method

_LAMP = np.array([-0.35, -0.45, -0.82], np.float32)  # of the preview picture
CLAY_RGB = np.array([225, 235, 250], np.float32)
_MAX_UNMATCHED = 2  # unmatched pixels for each measured one, past which the report warns
_EDGE_RATIO = 1.15  # of the flash, across three binned pixels
_EDGE_REACH = 3  # binned pixels


def finish(scene: Scene, measurement: Measurement, method: Method) -> Result:
    camera, window = scene.calibration.camera, measurement.window
    measured = np.isfinite(measurement.depth_mm)
    in_window = np.flatnonzero(measured)
    rows, columns = np.divmod(in_window, measured.shape[1])
    in_image = (rows + window[0].start) * camera.width + columns + window[1].start
    normals, rays = take_pixels(measurement.normals, in_window), take_pixels(camera.rays, in_image)
    depth_mm, confidence = take_pixels(measurement.depth_mm, in_window), take_pixels(measurement.confidence, in_window)
    vertices, beyond = rays * depth_mm[:, None], ~scene.calibration.volume.contains(rays, depth_mm, 2 * VOLUME_MARGIN)
    photo = _render_photo(scene, in_image)
    colours, triangles = take_pixels(photo, in_image), triangulate(measurement.depth_mm, 1 / camera.focal_px)

    whole = partial(place_pixels, in_image, (camera.height, camera.width))

    preview = photo >> 2
    preview.reshape(-1, 3)[in_image] = shade(normals)
    return Result(
        depth_mm=whole(depth_mm, np.nan),
        normals=whole(normals, np.nan),
        confidence=whole(confidence / (1 + beyond), 0),
        points=Mesh(vertices, normals, colours, triangles[:0]),
        mesh=Mesh(vertices, normals, colours, triangles),
        preview=mark_simulated(preview) if scene.capture.info.simulated else preview,
        report=_build_report(scene, method, measurement, vertices, len(triangles), int(beyond.sum())),
        extrapolated=whole(beyond, 0) > 0 if beyond.any() else None,
        sigma_mm=whole(take_pixels(measurement.sigma_mm, in_window), np.nan),
    )


def shade(normals: np.ndarray) -> np.ndarray:
    """Return the RGB (n, 3) of clay with these normals."""
    return np.clip(0.2 + 0.8 * dot(normals, _LAMP), 0.1, 1)[:, None] * CLAY_RGB


def triangulate(depth_mm: np.ndarray, pixel_angle: float) -> np.ndarray:
    """Return the triangles between joined pixels, as indices into the measured pixels taken row by row."""
    index = np.cumsum(np.isfinite(depth_mm), dtype=np.int32).reshape(depth_mm.shape) - 1
    return _triangles(index, *link_pixels(depth_mm, pixel_angle))


@kernel
def _triangles(index: np.ndarray, right: np.ndarray, below: np.ndarray) -> np.ndarray:
    triangles, count = np.empty((2 * (index[-1, -1] + 1), 3), np.int32), 0
    for y in range(index.shape[0] - 1):
        for x in range(index.shape[1] - 1):
            top, bottom, left, far = right[y, x], right[y + 1, x], below[y, x], below[y, x + 1]
            a, b, c, d = index[y, x], index[y, x + 1], index[y + 1, x], index[y + 1, x + 1]
            usual = (top and left) or (bottom and far)
            for wanted, corners in (
                (top and left, (a, c, b)),
                (bottom and far, (b, c, d)),
                (top and far and not usual, (a, d, b)),
                (bottom and left and not usual, (a, c, d)),
            ):
                if wanted:
                    triangles[count, 0], triangles[count, 1], triangles[count, 2] = corners
                    count += 1
    return triangles[:count]


def _render_photo(scene: Scene, measured: np.ndarray) -> np.ndarray:
    """Render the flash photograph as 8-bit RGB for a screen, exposed for the object."""
    white = flash_in_colour(scene.capture)
    dark = scene.capture.info.black_level or 0
    bright = max(float(np.percentile(take_pixels(white, measured[::7]), 98)), dark + 1)
    counts = np.arange(np.iinfo(white.dtype).max + 1)
    photo = np.uint8(255 * np.clip(0.9 * (counts - dark) / (bright - dark), 0, 1) ** (1 / 2.2)).take(white)
    return photo if photo.ndim == 3 else cv2.cvtColor(photo, cv2.COLOR_GRAY2RGB)


def _build_report(
    scene: Scene, method: Method, measurement: Measurement, vertices: np.ndarray, triangles: int, beyond: int
) -> dict:
    summary, status, light = scene.calibration.summary, measurement.status, measurement.light
    counts = cv2.calcHist([status], [0], None, [len(PixelStatus)], [0, len(PixelStatus)]).ravel().astype(int).tolist()
    warnings = scale_warnings(summary)
    if counts[PixelStatus.clipped] > 0.02 * len(vertices):
        warnings.append("What is overexposed was left out. If that includes the object, shorten the exposure.")
    if mostly_unmatched(scene, status):
        warnings.append(
            "Much of what seems to be the object matched no surface. If it is shiny or clear, coat it with scanning "
            "spray. If it is matt, recalibrate."
        )
    if light.subsurface_bias_mm:
        warnings.append(
            f"The object is translucent, so its surface was brought forward by {light.subsurface_bias_mm:.2f} mm. "
            "That is an estimate: for tight tolerances, coat it with scanning spray."
        )
    if light.defocus_px:
        warnings.append(
            f"The stripes are blurred by {light.defocus_px:.1f} pixels more than in the calibration, so small "
            "features are rounded. Focus the camera and the projector, and then recalibrate."
        )
    if light.metal_roughness and counts[PixelStatus.too_uncertain] > 0.05 * len(vertices):
        warnings.append(
            "The object is metal whose faces mirror each other's stripes, and the worst of those were left out. "
            "Turn it, or coat it with scanning spray."
        )
    warnings += scene.warnings
    if scene.drift_report and not scene.drift_report["checked"]:
        warnings.append(scene.drift_report["text"])
    if beyond:
        warnings.append("Part of the surface lies past the swept volume and is extrapolated; see extrapolated.png.")
    columns = np.ascontiguousarray(vertices.T)
    return {
        "version": VERSION,
        "method": str(method),
        "units": "mm",
        "simulated": scene.capture.info.simulated,
        "measured": {
            "pixels": len(vertices),
            "triangles": triangles,
            "extrapolated_pixels": beyond,
            "min_mm": [round(value, 3) for value in columns.min(1).tolist()],
            "max_mm": [round(value, 3) for value in columns.max(1).tolist()],
        },
        "left_out": {
            reason.name.replace("_", " "): counts[reason] for reason in PixelStatus if reason and counts[reason]
        },
        "projector_mm": scene.calibration.light_rays.projector_mm.astype(float).round(1).tolist(),
        "scale": describe_scale(summary),
        "drift": scene.drift_report,
        "light": light._asdict(),
        "warnings": warnings,
        "calibration": describe_calibration(summary),
        "capture": scene.capture.info.model_dump(mode="json"),
    }


def scale_warnings(summary: CalibrationSummary) -> list[str]:
    return [] if summary.scale_verified else [SCALE_UNVERIFIED]


def describe_scale(summary: CalibrationSummary) -> str:
    return "verified" if summary.scale_verified else "scale unverified"


def describe_calibration(summary: CalibrationSummary) -> dict:
    return summary.model_dump(mode="json", include={"id", "created", "version", "repeatability_mm"})


def mostly_unmatched(scene: Scene, pixel_status: np.ndarray) -> bool:
    step, (height, width) = scene.binning, scene.status.shape
    status = pixel_status[: height * step : step, : width * step : step]
    unmatched = (status == PixelStatus.no_match) | (status == PixelStatus.ambiguous)
    max_unmatched = _MAX_UNMATCHED * np.count_nonzero(status == PixelStatus.measured)
    if np.count_nonzero(unmatched) > max_unmatched and scene.capture.mask is None:
        unmatched &= ~_find_background(scene, status, unmatched)
    return bool(np.count_nonzero(unmatched) > max_unmatched)


def _find_background(scene: Scene, status: np.ndarray, unmatched: np.ndarray) -> np.ndarray:
    """Find what runs on out of the picture, out of the volume or into the empty scene, with no edge in the flash."""
    flash = np.atleast_3d(bin_pixels(scene.capture.white, scene.binning)).mean(2, np.float32)
    flash = cv2.blur(np.maximum(flash - (scene.capture.info.black_level or 0), 1), (3, 3))
    even = cv2.dilate(flash, None) < _EDGE_RATIO * cv2.erode(flash, None)
    behind = (status == PixelStatus.outside_the_volume) | (status == PixelStatus.in_the_empty_scene)
    behind[[0, -1]] = behind[:, [0, -1]] = True
    labels = cv2.connectedComponents(((unmatched | behind) & even).view(np.uint8), connectivity=4)[1]
    background = np.isin(labels, labels[behind & even])
    return dilate(background, _EDGE_REACH)
