"""Whole objects: our surface beside screened Poisson and TSDF fusion, and how the cost grows with the views."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import open3d as o3d

from benchmarks.page import Page, number, table
from benchmarks.recordings import (
    THOROUGH,
    Setup,
    Studio,
    calibration_file,
    calibration_of,
)
from benchmarks.running import Cost, alone, workers
from benchmarks.turned import Turned
from nelu3d.core.capture import Capture
from nelu3d.core.views import EMPTY, read_labels
from nelu3d.geometry.rigid import rotate_vectors, transform_points
from nelu3d.reconstruction.settings import DEFAULTS
from nelu3d.reconstruction.whole.merging import merge_views
from nelu3d.reconstruction.whole.solved_view import SolvedView, solve_view
from nelu3d.scanner.turning.merging import merge

SHAPES = "figure", "housing", "pawn"
SIZES = (6, 4000), (160, 320), (32, 320), (8, 320)  # views, and the camera's width
_SAMPLES, _TRUNCATION_PX = 100_000, 3.0
_TRIMMED_PX, _STRAY_PX = 1.5, 4  # a peer's surface is cut away this far from the points, and its points from the truth
_UNOPTIMISED = replace(DEFAULTS, whole=replace(DEFAULTS.whole, sdf=replace(DEFAULTS.whole.sdf, steps=0)))

Surface = tuple[np.ndarray, np.ndarray]  # vertices and triangles


def _errors_mm(part: Turned, surface: Surface) -> np.ndarray:
    o3d.utility.random.seed(0)
    return part.distances_mm(np.asarray(_legacy(surface).sample_points_uniformly(_SAMPLES).points))


def _legacy(surface: Surface) -> o3d.geometry.TriangleMesh:
    return o3d.geometry.TriangleMesh(o3d.utility.Vector3dVector(surface[0]), o3d.utility.Vector3iVector(surface[1]))


def _poisson(views: list[SolvedView], poses: list[np.ndarray]) -> Surface:
    cloud, pixel_mm = o3d.geometry.PointCloud(), views[0].depth.pixel_mm
    for view, pose in zip(views, poses, strict=True):
        cloud.points.extend(transform_points(view.depth.points_mm.astype(float), pose))
        cloud.normals.extend(rotate_vectors(view.depth.normals.astype(float), pose))
    depth = round(np.log2(1.1 * np.ptp(np.asarray(cloud.points), axis=0).max() / pixel_mm) + 0.5)
    mesh = o3d.geometry.TriangleMesh.create_from_point_cloud_poisson(cloud, depth=depth)[0]
    gaps_mm = o3d.geometry.PointCloud(mesh.vertices).compute_point_cloud_distance(cloud)
    mesh.remove_vertices_by_mask(np.asarray(gaps_mm) > _TRIMMED_PX * pixel_mm)
    return np.asarray(mesh.vertices), np.asarray(mesh.triangles)


def _tsdf(views: list[SolvedView], poses: list[np.ndarray]) -> Surface:
    """Each depth map is resampled at three times its size, on its points' tangent planes."""
    volume = o3d.t.geometry.VoxelBlockGrid(("tsdf", "weight"), (o3d.core.float32,) * 2, (1, 1), views[0].depth.pixel_mm)
    for view, pose in zip(views, poses, strict=True):
        point = view.depth.point_at.repeat(3, 0).repeat(3, 1)
        focal, across, down = 3 * view.depth.pinhole + [0, 1, 1]
        rows, columns = np.indices(point.shape)
        rays = np.dstack([(columns - across) / focal, (rows - down) / focal, np.ones(point.shape)])
        normals = view.depth.normals[point]
        depth_mm = (normals * view.depth.points_mm[point]).sum(2) / np.minimum((normals * rays).sum(2), -0.05)
        camera = np.array([[focal, 0, across + 0.5], [0, focal, down + 0.5], [0, 0, 1]])  # Open3D rounds pixels down
        image = o3d.t.geometry.Image(np.float32(depth_mm * (point >= 0)))
        frame = image, o3d.core.Tensor(camera), o3d.core.Tensor(np.linalg.inv(pose)), 1.0, 1e5, _TRUNCATION_PX
        volume.integrate(volume.compute_unique_block_coordinates(*frame), *frame)
    mesh = volume.extract_triangle_mesh(weight_threshold=0.5).to_legacy()
    return np.asarray(mesh.vertices), np.asarray(mesh.triangles)


def compared(part: Turned) -> dict[str, tuple[np.ndarray, float, Cost]]:
    """Each method's errors, area and cost, from the same solved views. The peers get the true poses, and no strays."""
    folder, calibration, studio = part.folder(), calibration_of(part.setup), Studio(part.setup.settings)
    empty = Capture.read(folder / EMPTY)
    solved = {
        label: solve_view(replace(Capture.read(folder / label.name), empty=empty), calibration)
        for label in read_labels(folder)
    }
    table_view, true_poses = solve_view(empty, calibration), [part.posed(studio, label) for label in solved]
    poses = [true_poses[0] @ np.linalg.inv(pose) for pose in true_poses]
    spared = [
        view.only(part.distances_mm(transform_points(view.depth.points_mm, pose)) < _STRAY_PX * view.depth.pixel_mm)
        for view, pose in zip(solved.values(), poses, strict=True)
    ]

    def ours(settings=DEFAULTS) -> Surface:
        mesh = merge_views(solved, calibration, table_view, device="cpu", settings=settings).mesh
        return mesh.vertices_mm.astype(float), mesh.triangles

    def scored(method: Callable[[], Surface]) -> tuple[np.ndarray, float, Cost]:
        made: list[Surface] = []
        cost = Cost.of(lambda: made.append(method()))
        return _errors_mm(part, made[0]), _legacy(made[0]).get_surface_area(), cost

    return {
        "TSDF fusion, true poses": scored(lambda: _tsdf(spared, poses)),
        "Screened Poisson, true poses": scored(lambda: _poisson(spared, poses)),
        "Ours, not optimised": scored(lambda: ours(_UNOPTIMISED)),
        "Ours": scored(ours),
    }


def peers(page: Page, width: int) -> str:
    rows = []
    for shape, patterns in itertools.product(SHAPES, (THOROUGH, "waves-3")):
        for name, (errors_mm, area_mm2, cost) in compared(Turned(Setup("dlp", patterns, width), shape)).items():
            figures = number(errors_mm.mean()), number(np.percentile(errors_mm, 99)), f"{area_mm2:,.0f}"
            rows.append([f"{shape}, {patterns}", name, *figures, f"{cost.seconds:.1f} s"])
    return table(["Shape", "Method", "Mean error, mm", "99th percentile, mm", "Area, mm²", "After the solves"], rows)


def _prepare(part: Turned) -> None:
    part.folder()
    calibration_file(part.setup)


def _merged(part: Turned) -> list:
    folder, calibration, made = part.folder(), calibration_file(part.setup), []
    cost = Cost.of(lambda: made.append(merge(folder, calibration, device="cpu").mesh))
    errors_mm = _errors_mm(part, (made[0].vertices_mm.astype(float), made[0].triangles))
    return [cost, f"{len(made[0].triangles):,}", number(errors_mm.mean())]


def scale(page: Page, width: int, sizes: tuple[tuple[int, int], ...] = SIZES) -> str:
    parts = [Turned(Setup("dlp", "waves-3", side, stops=7), "figure", views) for views, side in sizes]
    with workers() as pool:
        list(pool.map(_prepare, parts))
    rows = [
        [part.views, f"{part.setup.width} x {part.setup.width * 3 // 4}", *alone(_merged, part)] for part in parts[::-1]
    ]
    return table(["Views", "Camera", "Merge", "Triangles", "Mean error, mm"], rows)
