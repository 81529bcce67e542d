"""A whole object is merged from many views, and stored as a folder."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.images import read_image, write_png
from nelu3d.core.json_files import read_json
from nelu3d.core.mesh import Mesh
from nelu3d.core.mesh_files import names_mesh_file, write_mesh
from nelu3d.core.origin import Origin
from nelu3d.core.outputs import FolderKind
from nelu3d.core.result import REPORT, Writers, has_report, write_folder
from nelu3d.geometry.vectors import unit

SOLID, SIGMA, SHARED_SIGMA = "solid.ply", "sigma.npy", "shared_sigma.npy"
MADE_UP_RGB = (255, 0, 255)  # no measured vertex has this colour
_FILES = (REPORT, "mesh.ply", SOLID, SIGMA, SHARED_SIGMA, "preview.png")
WHOLE = FolderKind.marked("a merged object", *_FILES, marker=lambda folder: has_report(folder, "share"))


@dataclass(frozen=True, eq=False)
class Whole:
    """Its frame is the camera frame of the first view that was used."""

    mesh: Mesh  # the measured surface, and nothing else
    solid: Mesh  # closed; the vertices that no view measured have the colour MADE_UP_RGB
    preview: np.ndarray  # (height, width, 3) RGB uint8
    report: dict
    sigma_mm: np.ndarray | None = None  # for each vertex of the mesh, one standard deviation along its normal
    shared_sigma_mm: np.ndarray | None = None  # the part of that which averaging over a face does not remove

    @property
    def origin(self) -> Origin:
        return Origin(self.report, self.sigma_mm, self.shared_sigma_mm)

    @property
    def made_up(self) -> np.ndarray:
        """This marks the solid's vertices that no view measured."""
        return (self.solid.colours == MADE_UP_RGB).all(1)

    @property
    def table_plane(self) -> np.ndarray | None:
        """With this (a, b, c, d), a x + b y + c z + d is a point's height above the table in the first view."""
        table = self.report["table"]
        return None if table is None else np.array([*table["up"], table["offset_mm"]])

    @property
    def table_from_camera(self) -> np.ndarray | None:
        """This 4 x 4 centres the part for export. z is the height above the table, and x runs to the camera's right."""
        if (plane := self.table_plane) is None:
            return None
        up = plane[:3]
        right = np.eye(3)[0 if abs(up[0]) < 0.8 else 1]  # or else the camera lies on its side
        away = unit(np.cross(up, right))
        rotation = np.array([np.cross(away, up), away, up])
        level_mm = self.solid.vertices_mm @ rotation[:2].T
        shift_mm = [*-(level_mm.min(0) + level_mm.max(0)) / 2, plane[3]]
        return np.vstack([np.column_stack([rotation, shift_mm]), [0, 0, 0, 1]])

    def save(self, folder: Path | str, force: bool = False) -> Path:
        """A name that ends in .stl, .ply, .obj or .glb gets that one file, with the measured surface, upright."""
        folder = Path(folder)
        if names_mesh_file(folder):
            return write_mesh(self.mesh, self.origin, folder, force, self.table_from_camera)
        writers: Writers = {
            "mesh.ply": self.mesh.write_ply,
            SOLID: self.solid.write_ply,
            "preview.png": partial(write_png, image=self.preview),
        }
        sigmas = {SIGMA: self.sigma_mm, SHARED_SIGMA: self.shared_sigma_mm}
        writers |= {name: partial(np.save, arr=values) for name, values in sigmas.items() if values is not None}
        return write_folder(folder, force, WHOLE, writers, self.report)

    @classmethod
    def load(cls, folder: Path | str) -> "Whole":
        folder = Path(folder)
        try:
            return cls(
                Mesh.read_ply(folder / "mesh.ply"),
                Mesh.read_ply(folder / SOLID),
                read_image(folder / "preview.png"),
                read_json(folder / REPORT),
                *(np.load(folder / name) if (folder / name).exists() else None for name in (SIGMA, SHARED_SIGMA)),
            )
        except (OSError, ValueError, EOFError, Refusal) as error:
            raise Refusal(f"{folder} is not a complete merged object ({error}).", "Merge the views again.") from error


def is_whole(folder: Path) -> bool:
    return (folder / SOLID).is_file()
