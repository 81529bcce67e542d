"""From a screened depth map to everything that a result holds."""

import cv2
import numpy as np

from nelu3d.core.images import marked_simulated
from nelu3d.core.mesh import Mesh
from nelu3d.core.result import Result
from nelu3d.core.vectors import dot
from nelu3d.core.version import VERSION
from nelu3d.reconstruction.field.response import flash_in_colour
from nelu3d.reconstruction.meshing.measuring import VOLUME_MARGIN, Measurement
from nelu3d.reconstruction.meshing.surface import triangles_of
from nelu3d.reconstruction.meshing.unmatched import mostly_unmatched
from nelu3d.reconstruction.methods import Method
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.status import PixelStatus

_LAMP = np.array([-0.35, -0.45, -0.82], np.float32)  # of the preview picture
_CLAY = np.array([225, 235, 250], np.float32)


def finish(scene: Scene, measurement: Measurement, method: Method) -> Result:
    camera, window = scene.calibration.camera, measurement.window
    measured = np.isfinite(measurement.depth_mm)
    in_window = np.flatnonzero(measured)  # indices are several times quicker than a mask
    rows, columns = np.divmod(in_window, measured.shape[1])
    in_image = (rows + window[0].start) * camera.width + columns + window[1].start
    normals, rays = _at(measurement.normals, in_window), _at(camera.rays, in_image)
    depth_mm, confidence = _at(measurement.depth_mm, in_window), _at(measurement.confidence, in_window)
    vertices, beyond = rays * depth_mm[:, None], ~scene.calibration.volume.contains(rays, depth_mm, 2 * VOLUME_MARGIN)
    photo = _photo(scene, in_image)
    colours, triangles = _at(photo, in_image), triangles_of(measurement.depth_mm, 1 / camera.focal_px)

    def whole(values: np.ndarray, empty: float) -> np.ndarray:
        image = np.full((camera.height * camera.width, *values.shape[1:]), empty, np.float32)
        image[in_image] = values
        return image.reshape(camera.height, camera.width, *values.shape[1:])

    preview = photo >> 2
    preview.reshape(-1, 3)[in_image] = np.clip(0.2 + 0.8 * dot(normals, _LAMP), 0.1, 1)[:, None] * _CLAY
    return Result(
        depth_mm=whole(depth_mm, np.nan),
        normals=whole(normals, np.nan),
        confidence=whole(confidence / (1 + beyond), 0),
        points=Mesh(vertices, normals, colours, triangles[:0]),
        mesh=Mesh(vertices, normals, colours, triangles),
        preview=marked_simulated(preview) if scene.capture.info.simulated else preview,
        report=_report(scene, method, measurement, vertices, len(triangles), int(beyond.sum())),
        extrapolated=whole(beyond, 0) > 0 if beyond.any() else None,
        sigma_mm=whole(_at(measurement.sigma_mm, in_window), np.nan),
    )


def _at(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return image.reshape(-1, *image.shape[2:]).take(pixels, 0)


def _photo(scene: Scene, measured: np.ndarray) -> np.ndarray:
    """The flash photograph as 8-bit RGB for a screen, exposed for the object."""
    white = flash_in_colour(scene.capture)
    dark = scene.capture.info.black_level or 0
    bright = max(float(np.percentile(_at(white, measured[::7]), 98)), dark + 1)
    counts = np.arange(np.iinfo(white.dtype).max + 1)
    photo = np.uint8(255 * np.clip(0.9 * (counts - dark) / (bright - dark), 0, 1) ** (1 / 2.2)).take(white)
    return photo if photo.ndim == 3 else cv2.cvtColor(photo, cv2.COLOR_GRAY2RGB)


def _report(
    scene: Scene, method: Method, measurement: Measurement, vertices: np.ndarray, triangles: int, beyond: int
) -> dict:
    summary, status, light = scene.calibration.summary, measurement.status, measurement.light
    counts = cv2.calcHist([status], [0], None, [len(PixelStatus)], [0, len(PixelStatus)]).ravel().astype(int).tolist()
    warnings = []
    if not summary.scale_verified:
        warnings.append("Scale unverified: the calibration had only one scale reference, the print or the stage.")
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
    if scene.drift and scene.drift.of_another_calibration:
        warnings.append(
            "The scan was taken under another calibration. It is wrong if the rig has moved between the two."
        )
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
        "scale": "verified" if summary.scale_verified else "scale unverified",
        "drift": scene.drift and scene.drift.report,
        "light": light._asdict(),
        "warnings": warnings,
        "calibration": summary.model_dump(mode="json", include={"id", "created", "version", "repeatability_mm"}),
        "capture": scene.capture.info.model_dump(mode="json"),
    }
