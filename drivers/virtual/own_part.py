"""A user's own part, from a STEP file or a mesh, stands on the virtual rig. Rays meet its triangles exactly."""

import math
from functools import lru_cache
from pathlib import Path

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.mesh_reading import read_model
from nelu3d.drivers.virtual.scenes import MATERIALS, STAND_Y, Body, Triangles
from nelu3d.drivers.virtual.shapes import HALF_DEPTH, dot
from nelu3d.profiles.virtual import VirtualSettings

_BENCH_FROM_MODEL = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])  # a model's z is up
_GOOD_RADIUS_MM = HALF_DEPTH - 2  # so that it stays in the volume however it is laid and turned
_MIN_RADIUS_MM, _MAX_RADIUS_MM = 12, 1.1 * HALF_DEPTH  # only the corners of a part that large ever leave it


def load_part(settings: VirtualSettings) -> Body:
    path = Path(settings.scene)
    return _load(path, path.stat().st_mtime_ns if path.is_file() else 0, settings.scale, settings.material)


@lru_cache(maxsize=2)
def _load(path: Path, _version: int, scale: float, material: str) -> Body:
    import open3d as o3d

    vertices, triangles = read_model(path)
    # glTF is in metres, with y up.
    points = (
        vertices * [1000, -1000, -1000] if path.suffix.lower() == ".glb" else vertices @ _BENCH_FROM_MODEL.T
    ) / scale
    points -= (points.min(0) + points.max(0)) / 2
    _require_fitting(path, float(np.linalg.norm(points, axis=1).max()), scale)
    points[:, 1] += STAND_Y - points[:, 1].max()
    scene = o3d.t.geometry.RaycastingScene()
    scene.add_triangles(points.astype(np.float32), triangles.astype(np.uint32))

    def distance(places: np.ndarray) -> np.ndarray:
        return scene.compute_signed_distance(np.ascontiguousarray(places.T, np.float32), nsamples=3).numpy()

    def cast(starts: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not directions.size:
            return directions[0], directions
        hits = scene.cast_rays(np.ascontiguousarray(np.vstack(np.broadcast_arrays(starts, directions)).T, np.float32))
        normals = hits["primitive_normals"].numpy().T
        return hits["t_hit"].numpy(), np.where(dot(normals, directions) > 0, -normals, normals)  # however it is wound

    low, high = (tuple(corner.tolist()) for corner in (points.min(0) - 1, points.max(0) + 1))
    return Body(distance, low, high, MATERIALS[material], Triangles(points.T.astype(np.float32), cast))


def _require_fitting(path: Path, radius_mm: float, scale: float) -> None:
    if _MIN_RADIUS_MM <= radius_mm <= _MAX_RADIUS_MM:
        return
    wanted = scale * radius_mm / _GOOD_RADIUS_MM
    step = 10.0 ** (math.floor(math.log10(wanted)) - 1)
    raise Refusal(
        f"{path.name} is {2 * radius_mm * scale:.3g} mm across, which is too {'large' if wanted > scale else 'small'} "
        f"for this rig's volume of {2 * HALF_DEPTH * scale:g} mm.",
        f"Set virtual.scale = {math.ceil(wanted / step) * step:g} and calibrate again. A mesh must be in millimetres.",
    )
