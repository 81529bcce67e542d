"""A reconstruction's result is stored as a folder."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic, flush
from nelu3d.core.folders import list_entries
from nelu3d.core.images import read_image, write_png
from nelu3d.core.json_files import read_json, write_json
from nelu3d.core.mesh import Mesh
from nelu3d.core.mesh_files import names_mesh_file, write_mesh
from nelu3d.core.origin import Origin
from nelu3d.core.outputs import FolderKind, find_files
from nelu3d.geometry.mesh import find_nearest
from nelu3d.geometry.vectors import dot

REPORT, EXTRAPOLATED, SIGMA = "report.json", "extrapolated.png", "sigma.tiff"
Writers = dict[str, Callable[[Path], object]]  # by the name of the file that each writes
_FILES = (REPORT, "mesh.ply", "points.ply", "depth.tiff", "normals.tiff", "confidence.tiff", "preview.png")


@dataclass(frozen=True, eq=False)
class Result:
    """Maps lie on the raw pixel grid and are NaN where nothing was measured (confidence is 0 there)."""

    depth_mm: np.ndarray  # (height, width) camera z
    normals: np.ndarray  # (height, width, 3), facing the camera
    confidence: np.ndarray  # (height, width), 0 to 1
    points: Mesh  # no triangles; one vertex for each measured pixel, row by row
    mesh: Mesh
    preview: np.ndarray  # (height, width, 3) RGB uint8
    report: dict
    extrapolated: np.ndarray | None = None  # (height, width), true where the surface lies past the swept volume
    sigma_mm: np.ndarray | None = None  # (height, width), one standard deviation of depth; older results have none

    @property
    def origin(self) -> Origin:
        if self.sigma_mm is None:
            return Origin(self.report)
        points = self.mesh.vertices_mm
        facing = np.abs(dot(self.mesh.normals, points) / points[:, 2])
        return Origin(self.report, self.at_vertices(self.sigma_mm, self.mesh) * facing)

    def at_vertices(self, image: np.ndarray, mesh: Mesh) -> np.ndarray:
        """Return a map's value at each vertex of the mesh, which may have been cropped."""
        return image[np.isfinite(self.depth_mm)][find_nearest(mesh.vertices_mm, self.points.vertices_mm)]

    def save(self, folder: Path | str, force: bool = False) -> Path:
        """A name that ends in .stl, .ply, .obj or .glb gets that one file, with the mesh."""
        folder = Path(folder)
        if names_mesh_file(folder):
            return write_mesh(self.mesh, self.origin, folder, force)
        writers: Writers = {
            "preview.png": partial(write_png, image=self.preview),
            "normals.tiff": partial(tifffile.imwrite, data=self.normals, photometric="rgb"),
            "mesh.ply": self.mesh.write_ply,
            "points.ply": self.points.write_ply,
            "depth.tiff": partial(tifffile.imwrite, data=self.depth_mm),
            "confidence.tiff": partial(tifffile.imwrite, data=self.confidence),
        }
        if self.extrapolated is not None:
            writers[EXTRAPOLATED] = partial(write_png, image=self.extrapolated * np.uint8(255))
        if self.sigma_mm is not None:
            writers[SIGMA] = partial(tifffile.imwrite, data=self.sigma_mm)
        return write_folder(folder, force, RESULT, writers, self.report)

    @classmethod
    def load(cls, folder: Path | str) -> "Result":
        folder = Path(folder)
        try:
            return cls(
                report=read_json(folder / REPORT),
                depth_mm=tifffile.imread(folder / "depth.tiff"),
                normals=tifffile.imread(folder / "normals.tiff"),
                confidence=tifffile.imread(folder / "confidence.tiff"),
                points=Mesh.read_ply(folder / "points.ply"),
                mesh=Mesh.read_ply(folder / "mesh.ply"),
                preview=read_image(folder / "preview.png"),
                extrapolated=read_image(folder / EXTRAPOLATED) > 0 if (folder / EXTRAPOLATED).exists() else None,
                sigma_mm=tifffile.imread(folder / SIGMA) if (folder / SIGMA).exists() else None,
            )
        except (OSError, ValueError, Refusal) as error:
            raise Refusal(f"{folder} is not a complete result ({error}).", "Reconstruct the scan again.") from error


def write_folder(folder: Path, force: bool, kind: FolderKind, writers: Writers, report: dict) -> Path:
    """Write several files at once, so that encoding overlaps the wait for the disk."""

    def write(name: str) -> None:
        writers[name](draft / name)
        flush(draft / name)

    with atomic(folder, force, kind) as draft:
        draft.mkdir()
        with ThreadPoolExecutor(3, "result") as pool:
            list(pool.map(write, writers))
        write_json(draft / REPORT, report)
    return folder


def has_report(folder: Path, figure: str) -> bool:
    """Return whether the folder's report is one of ours, with this among what it measured."""
    with suppress(Refusal):
        report = read_json(folder / REPORT)
        return "version" in report and isinstance(report.get("measured"), dict) and figure in report["measured"]
    return False


def _is_ours(folder: Path) -> bool:
    return len(find_files(folder, _FILES)) == len(_FILES) or has_report(folder, "pixels")


RESULT = FolderKind.marked("a result", *_FILES, EXTRAPOLATED, SIGMA, marker=_is_ours)


def is_result(folder: Path) -> bool:
    return (folder / "mesh.ply").is_file()


def result_frames(folder: Path) -> list[Path]:
    """List a sequence's results in order. A frame that failed, or is still to come, has no folder."""
    return [path for path in list_entries(folder) if is_result(path)] if folder.is_dir() else []
