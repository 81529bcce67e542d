"""A mesh has coloured triangles in millimetres, and is stored in one layout of binary PLY."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.geometry.mesh import renumber

_VERTEX = np.dtype([("position", "<f4", 3), ("normal", "<f4", 3), ("colour", "u1", 3)])
_FACE = np.dtype([("count", "u1"), ("corners", "<i4", 3)])


def _header(
    vertices: int,
    faces: int,
    frame: str = "camera",
    comments: Iterable[str] = (),
    more: Iterable[str] = (),
    units: str = "millimetres",
) -> bytes:
    lines = ["ply", "format binary_little_endian 1.0", f"comment {units}, {frame} frame"]
    lines += [*(f"comment {line}" for line in comments), f"element vertex {vertices}"]
    lines += [f"property float {name}" for name in ("x", "y", "z", "nx", "ny", "nz")]
    lines += [f"property uchar {name}" for name in ("red", "green", "blue")]
    lines += [f"property float {name}" for name in more]
    lines += [f"element face {faces}", "property list uchar int vertex_indices"] if faces else []
    return "\n".join([*lines, "end_header\n"]).encode()


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices_mm: np.ndarray  # (n, 3) float32
    normals: np.ndarray  # (n, 3) float32
    colours: np.ndarray  # (n, 3) RGB uint8
    triangles: np.ndarray  # (m, 3) int32, anticlockwise seen from outside

    def write_ply(
        self,
        path: Path,
        frame: str = "camera",
        comments: Iterable[str] = (),
        more: Mapping[str, np.ndarray] | None = None,
        units: str = "millimetres",
    ) -> None:
        """`more` has further values for each vertex, by their names."""
        more = more or {}
        vertices = np.empty(len(self.vertices_mm), _VERTEX.descr + [(name, "<f4") for name in more])
        faces = np.empty(len(self.triangles), _FACE)
        for name, values in more.items():
            vertices[name] = values
        vertices["position"], vertices["normal"], vertices["colour"] = self.vertices_mm, self.normals, self.colours
        faces["count"], faces["corners"] = 3, self.triangles
        with path.open("wb") as file:
            file.writelines(
                [_header(len(vertices), len(faces), frame, comments, more, units), vertices.data, faces.data]
            )

    @classmethod
    def read_ply(cls, path: Path) -> "Mesh":
        """Read a result's own file, and raise ValueError for anything else."""
        data = path.read_bytes()
        counts = dict(re.findall(rb"element (vertex|face) (\d+)", data[:1000]))
        vertex_count, face_count = (int(counts.get(name, 0)) for name in (b"vertex", b"face"))
        header = _header(vertex_count, face_count)
        if not data.startswith(header):
            raise ValueError(f"{path.name} was changed by another program")
        if len(data) < len(header) + vertex_count * _VERTEX.itemsize + face_count * _FACE.itemsize:
            raise ValueError(f"{path.name} is cut short")
        vertices = np.frombuffer(data, _VERTEX, vertex_count, len(header))
        faces = np.frombuffer(data, _FACE, face_count, len(header) + vertices.nbytes)
        if face_count and not 0 <= faces["corners"].min() <= faces["corners"].max() < vertex_count:
            raise ValueError(f"{path.name} is damaged")
        parts = vertices["position"], vertices["normal"], vertices["colour"], faces["corners"]
        return cls(*(part.copy() for part in parts))


def crop(mesh: Mesh, keep: np.ndarray) -> tuple[Mesh, np.ndarray]:
    """Keep the triangles whose corners are all kept. Also returns which vertices those use."""
    triangles = mesh.triangles[keep[mesh.triangles].all(axis=1)]
    if not len(triangles):
        raise Refusal("That crop would leave nothing.", "Choose a region that holds part of the surface.")
    used = np.zeros(len(keep), bool)
    used[triangles] = True
    return Mesh(mesh.vertices_mm[used], mesh.normals[used], mesh.colours[used], renumber(triangles, used)), used


@dataclass(frozen=True, eq=False)
class Texture:
    uv: np.ndarray  # (triangles, 3, 2): each corner's place, from 0 to 1, with v upwards
    image: np.ndarray  # RGB uint8

    def as_jpeg(self) -> bytes:
        import cv2

        return cv2.imencode(".jpg", self.image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()
