"""A `Whole` is built here from the closed surface: its meshes, colours, preview and report."""

from functools import partial

import cv2
import numpy as np

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.images import mark_simulated
from nelu3d.core.mesh import Mesh
from nelu3d.core.origin import UNCHECKED
from nelu3d.core.version import VERSION
from nelu3d.core.whole import MADE_UP_RGB, Whole
from nelu3d.geometry.mesh import renumber
from nelu3d.geometry.rigid import transform_points
from nelu3d.geometry.vectors import dot, unit
from nelu3d.reconstruction.meshing.scan_result import describe_calibration, describe_scale, scale_warnings
from nelu3d.reconstruction.meshing.solid import Solid
from nelu3d.reconstruction.registration.correspondences import CAMERA_UP
from nelu3d.reconstruction.registration.depth_view import DepthView
from nelu3d.reconstruction.whole.assembly import Assembly
from nelu3d.reconstruction.whole.sides import Side, render_sides, tile_sides
from nelu3d.reconstruction.whole.vertex_sigmas import Sigmas
from nelu3d.threads import run_together

_SURE_SIGMAS = 4  # by which a stretch shows that the projector has moved
_MIN_MADE_UP = 0.01  # share of the surface that one side must show as made up, for another scan to be advised
_POINTS_PER_VERTEX, _FEATHER_PX = 3, 8


def finish_whole(
    assembly: Assembly,
    solid: Solid,
    sigmas: Sigmas,
    albedo: np.ndarray,
    summary: CalibrationSummary,
    left_out: dict[str, str],
    warnings: list[str],
) -> Whole:
    colours = _to_rgb(albedo)
    measured = np.zeros_like(solid.measured)
    measured[solid.triangles[solid.measured[solid.triangles].all(1)]] = True
    triangles = renumber(solid.triangles, measured)
    mesh = Mesh(solid.vertices_mm[measured], solid.normals[measured], colours[measured], triangles)
    colours[~measured] = MADE_UP_RGB
    table, axis = _table(assembly, mesh.vertices_mm), assembly.adjusted.axis
    sides, views, (measured_mm2, area_mm2, volume_mm3) = run_together(
        partial(render_sides, solid, CAMERA_UP if table is None else table[:3], solid.grid.cell_mm),
        partial(_report_views, assembly, solid),
        partial(_measure_sizes, solid, measured),
    )
    warnings = [*warnings, *(f"View {name} was left out. {reason}" for name, reason in left_out.items())]
    warnings += dict.fromkeys(warning for view in assembly.views for warning in view.warnings)
    warnings += _drift_warnings(sigmas.stretch) + scale_warnings(summary)
    simulated, preview = any(view.info.simulated for view in assembly.views), tile_sides(sides)
    report = {
        "version": VERSION,
        "units": "mm",
        "frame": assembly.labels[0].name,
        "measured": {
            "share": round(measured_mm2 / area_mm2, 4),
            "area_mm2": round(measured_mm2, 1),
            "triangles": len(mesh.triangles),
            "cell_mm": round(solid.grid.cell_mm, 4),
            "min_mm": _round(mesh.vertices_mm.min(0), 3),
            "max_mm": _round(mesh.vertices_mm.max(0), 3),
        },
        "solid": {
            "triangles": len(solid.triangles),
            "volume_mm3": round(volume_mm3, 1),
        },
        "scan_next": _advise_next_scan(sides, area_mm2),
        "table": None if table is None else {"up": _round(table[:3], 7), "offset_mm": round(table[3], 4)},
        "axis": axis and {"point_mm": _round(axis.point_mm, 3), "direction": _round(axis.direction, 7)},
        "views": views,
        "left_out": left_out,
        "simulated": simulated,
        "drift": {label.name: view.drift for label, view in zip(assembly.labels, assembly.views, strict=True)},
        "stretch": sigmas.stretch and dict(zip(("share", "sigma"), _round(np.array(sigmas.stretch), 6), strict=True)),
        "scale": describe_scale(summary),
        "warnings": warnings,
        "calibration": describe_calibration(summary),
        "capture": assembly.views[0].info.model_dump(mode="json"),
    }
    closed = Mesh(solid.vertices_mm, solid.normals, colours, solid.triangles)
    preview = mark_simulated(preview) if simulated else preview
    return Whole(mesh, closed, preview, report, sigmas.total[measured], sigmas.shared[measured])


def _measure_sizes(solid: Solid, measured: np.ndarray) -> tuple[float, float, float]:
    """Return the measured area, the whole area and the volume."""
    a, b, c = (solid.vertices_mm.take(corner, 0) - solid.vertices_mm[0] for corner in solid.triangles.T)
    doubled = np.cross(b - a, c - a)
    areas_mm2 = np.sqrt(dot(doubled, doubled)).astype(float) / 2
    measured_mm2 = areas_mm2[measured[solid.triangles].all(1)].sum()
    return float(measured_mm2), float(areas_mm2.sum()), float(dot(a, doubled).sum(dtype=float)) / 6


def _drift_warnings(stretch: tuple[float, float] | None) -> list[str]:
    if not stretch:
        return []
    share, sigma = abs(stretch[0]), stretch[1]
    if share > _SURE_SIGMAS * sigma:
        return [
            f"{UNCHECKED}, and the views disagree as they do when the projector has moved. Sizes may be wrong by "
            f"{share:.2%}, which the uncertainty includes. Calibrate and scan again."
        ]
    return [f"{UNCHECKED} against an empty scene. The views agree with each other to {share + 2 * sigma:.2%} of size."]


def _round(values: np.ndarray, digits: int) -> list:
    return (values.astype(float).round(digits) + 0).tolist()


def _table(assembly: Assembly, vertices_mm: np.ndarray) -> np.ndarray | None:
    """Return the table's plane. One that was not seen is square to the axis, under the object's lowest point."""
    if assembly.table is not None or (axis := assembly.adjusted.axis) is None:
        return assembly.table
    up = axis.direction * np.sign(axis.direction @ (CAMERA_UP - unit(vertices_mm[0])))
    return np.append(up, -(vertices_mm @ up).min())


def _advise_next_scan(sides: list[Side], area_mm2: float) -> dict | None:
    side = max(sides, key=lambda side: side.made_up_mm2)
    if side.made_up_mm2 < _MIN_MADE_UP * area_mm2:
        return None
    return {"side": side.name, "outwards": _round(side.outwards, 4), "made_up_mm2": round(side.made_up_mm2, 1)}


def _report_views(assembly: Assembly, solid: Solid) -> list[dict]:
    return [
        {
            "name": label.name,
            "placement": label.placement,
            "angle_deg": label.angle_deg,
            "points": len(view),
            "misfit_mm": round(_misfit_mm(transform_points(view.depth.points_mm[::5], pose), solid), 4),
            "first_from_view": _round(pose, 8),
        }
        for label, view, pose in zip(assembly.labels, assembly.views, assembly.poses, strict=True)
    ]


def _misfit_mm(points_mm: np.ndarray, solid: Solid) -> float:
    """Return the median distance of a view's points from the surface. One that misses its cells counts as a cell."""
    vertex = solid.vertex_near(points_mm)
    distance_mm = np.abs(dot(points_mm - solid.vertices_mm[vertex], solid.normals[vertex]))
    return float(np.median(np.where(vertex < 0, solid.grid.cell_mm, distance_mm)))


def _to_rgb(albedo: np.ndarray) -> np.ndarray:
    """Convert albedo to 8-bit RGB for a screen."""
    albedo = albedo * (0.9 / np.percentile(albedo[::7], 98))
    return np.broadcast_to(1 + 254 * albedo.clip(0, 1) ** (1 / 2.2), (len(albedo), 3)).astype(np.uint8)


def estimate_albedo(assembly: Assembly, solid: Solid, projector_mm: np.ndarray) -> np.ndarray:
    """Estimate the flash (vertices, bands) that each vertex would show if it faced the projector from 1 mm."""
    stride = max(sum(map(len, assembly.views)) // (_POINTS_PER_VERTEX * len(solid.normals)), 1)
    sums = np.zeros((len(solid.normals), 1 + assembly.views[0].flash.shape[1]), np.float32)
    for view, pose in zip(assembly.views, assembly.poses, strict=True):
        points_mm = view.depth.points_mm[::stride]
        towards, vertex = projector_mm - points_mm, solid.vertex_near(transform_points(points_mm, pose))
        cosine = np.maximum(dot(view.depth.normals[::stride], unit(towards)), 0.1) * (vertex >= 0)
        weight = cosine * _feather(view.depth, points_mm)
        for column, part in enumerate((cosine, *(view.flash[::stride].T * dot(towards, towards)))):
            sums[:, column] += np.bincount(np.maximum(vertex, 0), weight * part, len(sums))
    usual = sums.sum(0, float) / sums[:, 0].sum(dtype=float)
    sums = solid.smoothed(sums) + 0.02 * solid.smoothed(sums, 4) + np.float32(1e-6 * usual)
    return sums[:, 1:] / sums[:, :1]


def _feather(depth: DepthView, points_mm: np.ndarray) -> np.ndarray:
    """A view fades out towards its rims, where half a shadow would leave a dark seam."""
    inward_px = cv2.distanceTransform(np.uint8(depth.point_at >= 0), cv2.DIST_L2, 3)
    return (inward_px.take(depth.pixels_of(points_mm, np.eye(4))) / _FEATHER_PX).clip(0.15, 1) ** 3
