"""What a scan's judged points say of the model as a whole, and which of its faces they leave unjudged."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nelu3d.geometry.icp import point_to_plane_jacobian
from nelu3d.metrology.inspection.deviation import Deviation

_MIN_JUDGED = 0.5  # of a face, or else it is listed
_MIN_POINTS = 10  # whose mean says something of a face
_MIN_SEEN = 0.1  # of a face, for its corners to bound the scan


class UnjudgedFace(NamedTuple):
    number: int  # among the model's faces
    at_mm: np.ndarray
    area_mm2: float
    judged: float  # as a share
    mean_mm: float | None  # of all its points that are clear of the rims, if there are enough


@dataclass(frozen=True, eq=False)
class Coverage:
    deviation: Deviation
    judged: np.ndarray  # marks vertices of the scan

    @classmethod
    def of(cls, deviation: Deviation) -> "Coverage":
        return cls(deviation, deviation.measured.clear)

    @cached_property
    def values_mm(self) -> np.ndarray:
        """These are the deviations, with NaN where a point is not judged."""
        return np.where(self.judged, self.deviation.deviation_mm, np.nan)

    @cached_property
    def rms_mm(self) -> float:
        return float(np.sqrt(np.nanmean(self.values_mm**2)))

    @cached_property
    def range_mm(self) -> float:
        """The map's range is a round number, small enough to show even a small defect."""
        reach_mm = max(float(np.nanquantile(np.abs(self.values_mm), 0.999)), 0.01)
        return next(step for step in 10 ** np.floor(np.log10(reach_mm)) * np.array([1, 2, 5, 10]) if step >= reach_mm)

    @property
    def seen(self) -> float:
        """This is the share of the model's surface that was judged."""
        return float(np.average(self._shares, weights=self._areas_mm2))

    @cached_property
    def unjudged_faces(self) -> list[UnjudgedFace]:
        """The largest come first."""
        cad, clear, areas_mm2 = self.deviation.cad, self.deviation.measured.clear, self._areas_mm2
        counts, sums_mm = (self._by_face(each) for each in (clear, clear * self.deviation.deviation_mm))
        triangles = np.split(np.argsort(cad.faces, kind="stable"), np.cumsum(np.bincount(cad.faces)))
        return [
            UnjudgedFace(
                face,
                cad.point_on(triangles[face]),
                float(areas_mm2[face]),
                float(self._shares[face]),
                float(sums_mm[face] / counts[face]) if counts[face] >= _MIN_POINTS else None,
            )
            for face in np.argsort(-areas_mm2, kind="stable").tolist()
            if self._shares[face] < _MIN_JUDGED and areas_mm2[face] > 1e-8 * areas_mm2.sum()
        ]

    @property
    def unjudged_triangles(self) -> np.ndarray:
        return np.isin(self.deviation.cad.faces, [face.number for face in self.unjudged_faces])

    @cached_property
    def outline_error_mm(self) -> float | None:
        """Measure how much longer the scan is than the faces that it shows, in a direction that no two faces bound.

        One corner of a block lies perfectly on any larger block. Only its outline tells them apart. Returns None if
        there is no such direction.
        """
        deviation, cad, measured = self.deviation, self.deviation.cad, self.deviation.measured
        seen = (Coverage.of(deviation)._shares >= _MIN_SEEN)[cad.faces]
        if not seen.any():
            return None
        model, corners = cad.sample(2000, seen), cad.vertices[cad.triangles[seen]].reshape(-1, 3)
        rigid = point_to_plane_jacobian(model.points, model.normals, np.zeros(3))
        errors_mm: list[float] = []
        largest = cad.normals[np.argsort(-cad.areas)[:40]]
        for way in largest[~np.tril(np.abs(largest @ largest.T) > 0.9, -1).any(axis=1)]:
            stretch = (model.points @ way) * (model.normals @ way)
            if np.abs(stretch - rigid @ np.linalg.lstsq(rigid, stretch)[0]).max() < 0.005 * cad.size:
                open_ends = 2 - (np.abs(model.normals @ way).max() > 0.9)
                along_mm, spacing_mm = deviation.placed.points @ way, measured.spacing_mm
                # Strays on the rim can only lengthen the scan, and leaving the rim out can only shorten it.
                min_mm = np.ptp(along_mm[measured.reliable]) + open_ends * spacing_mm
                max_mm = np.ptp(along_mm[~measured.made_up]) + open_ends * spacing_mm / 2
                errors_mm += [max(min_mm - np.ptp(cad.vertices @ way), 0), min(max_mm - np.ptp(corners @ way), 0)]
        return float(max(errors_mm, key=abs)) if errors_mm else None

    @cached_property
    def facts(self) -> dict[str, str]:
        deviation = self.deviation
        return {
            "RMS deviation": f"{self.rms_mm:.3f} mm",
            "Lowest": f"{np.nanmin(self.values_mm):+.3f} mm",
            "Highest": f"{np.nanmax(self.values_mm):+.3f} mm",
            "Model": deviation.cad.name,
            "Units": deviation.units,
            "Alignment": f"datums {', '.join(deviation.datums)}" if deviation.datums else "best fit",
            "Share of the model seen": f"{self.seen:.0%}",
        }

    @cached_property
    def _areas_mm2(self) -> np.ndarray:
        return np.bincount(self.deviation.cad.faces, self.deviation.cad.areas) + 1e-12

    @cached_property
    def _shares(self) -> np.ndarray:
        return np.minimum(self._by_face(self.judged * self.deviation.measured.areas_mm2) / self._areas_mm2, 1)

    def _by_face(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.deviation.cad.faces[self.deviation.triangle], values, len(self._areas_mm2))
