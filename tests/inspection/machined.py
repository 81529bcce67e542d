"""Machined parts with one known fault each. A scan is drawn from the part's distance field, not from its model."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import open3d as o3d
import trimesh
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from nelu3d import Inspection, Plan
from nelu3d.metrology.inspection.cad import CadModel
from nelu3d.metrology.inspection.sources import bare_mesh
from tests.inspection import parts


class Faults(dict):
    def __missing__(self, name):
        return 0.0


def zone(feature, kind, *datums):
    return lambda limit: {"tolerances": [{"feature": feature, "kind": kind, "zone_mm": 2 * limit, "datums": datums}]}


def own(feature, key, times=1):
    return lambda limit: {"own": (feature, {key: times * limit})}


def apart(first, second):
    return lambda limit: {"distances": [{"between": (first, second), "tolerance_mm": limit}]}


def all_over(limit):
    return {"tolerance_mm": limit}


def dimple(height, *offsets):
    return height * np.exp(-sum(offset**2 for offset in offsets) / (2 * 1.8**2))


@dataclass(frozen=True)
class Part:
    """`CHECKS` has the check that each fault breaks. A fault of 1 uses up a tolerance of 1 exactly."""

    faults: Faults = field(default_factory=Faults)

    def plan(self, fault, limit):
        tables, features = self.CHECKS[fault](limit), self.features()
        if "own" in tables:
            name, keys = tables.pop("own")
            features[name] |= keys
        return Plan.model_validate(tables if "tolerance_mm" in tables else tables | {"features": features})

    def scan(self, spacing=0.5, noise=0.01, blur=0.5, seed=0):
        """`blur` is in spacings, and rounds the edges as a scanner does."""
        chance, bounds = np.random.default_rng(seed), self.model().vertices
        low = bounds.min(0) - 3 - chance.random(3)
        axes = [np.arange(start, stop + 3, spacing) for start, stop in zip(low, bounds.max(0), strict=True)]
        volume = gaussian_filter(self.distance(*np.meshgrid(*axes, indexing="ij")), blur, mode="nearest")
        mesh = o3d.t.geometry.TriangleMesh.create_isosurfaces(o3d.core.Tensor(np.float32(volume.T).copy()), [0.0])
        points, triangles = parts.arrays(mesh.to_legacy())
        triangles = triangles if np.linalg.det(points[triangles]).sum() > 0 else triangles[:, ::-1]
        points = points * spacing + bare_mesh(points, triangles).normals * chance.normal(0, noise, (len(points), 1))
        return Inspection(None, bare_mesh(Rotation.random(rng=chance).apply(points) + np.array([0, 0, 500]), triangles))


@dataclass(frozen=True)
class Plate(Part):
    """It has a bore, and one end that is cut on a slant."""

    length: float = 44
    width: float = 30
    height: float = 3
    bore: float = 12
    CHECKS: ClassVar = {
        "bore's wall": all_over,
        "end": all_over,
        "dimple": all_over,
        "bore": own("bore", "diameter_tolerance_mm"),
        "oval": own("bore", "diameter_tolerance_mm"),
        "wedge": apart("top", "base"),
        "bow": own("top", "form_mm", 2),
        "tilt": zone("top", "parallelism", "base"),
        "bore's place": zone("bore", "position", "base", "side", "end"),
        "slant": zone("slant", "angularity", "side"),
        "top's place": zone("top", "profile", "base"),
    }

    def distance(self, x, y, z):
        f, across, down = self.faults, x - 14 - self.faults["bore's place"], y - 13
        u, v = 2 * x / self.length - 1, 2 * y / self.width - 1
        radius = (self.bore + f["bore"] + f["oval"] * np.cos(2 * np.arctan2(down, across))) / 2 + f["bore's wall"]
        top = self.height + (f["wedge"] + f["tilt"]) * v + f["top's place"] + dimple(f["dimple"], x - 28, y - 10)
        z = z - 2 * f["bow"] * u**2
        slant = (x - self.length + 8 * y / self.width) / np.hypot(1, 8 / self.width) - f["slant"] * v
        walls = -x - f["end"], slant, -y, y - self.width, radius - np.hypot(across, down)
        return np.maximum.reduce([*walls, -z, z - top])

    def model(self):
        middle = np.array([14, 13])
        corners = np.array([[0, 0], [self.length, 0], [self.length - 8, self.width], [0, self.width]]) - middle
        turns = np.sort(np.r_[np.linspace(-3.14, 3.14, 150, endpoint=False), np.arctan2(*corners.T[::-1])])
        ways, sides = np.column_stack([np.cos(turns), np.sin(turns)]), np.roll(corners, -1, 0) - corners
        normals = sides[:, ::-1] * [1, -1]
        rim = ways / (ways @ normals.T / (normals * corners).sum(1)).max(1, keepdims=True)
        rings = (ways * self.bore / 2, 0), (rim, 0), (rim, self.height), (ways * self.bore / 2, self.height)
        points = np.vstack([np.column_stack([ring + middle, np.full(len(ring), z)]) for ring, z in rings])
        index = np.arange(len(points)).reshape(4, -1)
        quads = np.stack([np.roll(index, by, (0, 1)).ravel() for by in ((0, 0), (0, -1), (-1, -1), (-1, 0))], 1)
        return CadModel("plate", points, quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3), "millimetres")

    def features(self):
        middle = self.height / 2
        planes = {"top": (3, 3, self.height), "base": (3, 3, 0), "side": (9, 0, middle), "end": (0, 9, middle)}
        planes["slant"] = self.length - 4, self.width / 2, middle
        found = {name: {"kind": "plane", "at_mm": at} for name, at in planes.items()}
        return found | {"bore": {"kind": "hole", "at_mm": (14, 13, middle)}}


@dataclass(frozen=True)
class Shaft(Part):
    """From z = 0 it has a journal, a flange, a second journal and a cone."""

    radius: float = 7
    flange: float = 3  # thick
    CHECKS: ClassVar = {
        "flange's rim": all_over,
        "dimple": all_over,
        "taper": own("near", "diameter_tolerance_mm"),
        "lobes": own("near", "form_mm", 2),
        "flange's centre": zone("rim", "runout", "near", "far"),
        "wobble": zone("shoulder", "total runout", "near", "far"),
        "lean": zone("shoulder", "perpendicularity", "near", "far"),
        "cone's place": zone("cone", "position", "near", "far"),
    }

    def distance(self, x, y, z):
        f, r, end = self.faults, np.hypot(x, y), 14 + self.flange
        near = self.radius + f["taper"] * (z - 7) / 14 + f["lobes"] * np.cos(3 * np.arctan2(y, x))
        near = np.maximum.reduce([r - near - dimple(f["dimple"], y, z - 7) * (x > 0), -z, z - end + 1])
        far = np.maximum.reduce([r - self.radius + 1, 14 - z, z - end - 10])
        rim = np.hypot(x - f["flange's centre"], y) - self.radius - 7 - f["flange's rim"]
        flange = np.maximum.reduce([rim, 14 - z, z - end - (f["wobble"] + f["lean"]) * x / (self.radius + 7)])
        cone = (np.hypot(x - f["cone's place"], y) - self.radius + 2.5 + 0.2 * (z - end - 10)) / np.hypot(1, 0.2)
        return np.minimum.reduce([near, far, flange, np.maximum.reduce([cone, end + 8 - z, z - end - 18])])

    def model(self):
        r, end = self.radius, 14 + self.flange
        outline = [(0, 0), (r, 0), (r, 14), (r + 7, 14), (r + 7, end), (r - 1, end), (r - 1, end + 10)]
        outline += [(r - 2.5, end + 10), (r - 4.1, end + 18), (0, end + 18)]
        mesh = trimesh.creation.revolve(outline, sections=160)
        return CadModel("shaft", mesh.vertices, mesh.faces, "millimetres")

    def features(self):
        r, end = self.radius, 14 + self.flange
        rounds = {"near": (r, 0, 7), "far": (r - 1, 0, end + 5), "rim": (r + 7, 0, 14 + self.flange / 2)}
        found = {name: {"kind": "cylinder", "at_mm": at} for name, at in rounds.items()}
        shoulder, cone = {"kind": "plane", "at_mm": (r + 3, 0, end)}, {"kind": "cone", "at_mm": (r - 3.3, 0, end + 14)}
        return found | {"shoulder": shoulder, "cone": cone}


@dataclass(frozen=True)
class Channel(Part):
    """It is 30 x 16 mm and 24 mm long, with a slot that leaves one thin wall."""

    wall: float = 2.5
    slot: float = 9
    CHECKS: ClassVar = {
        "floor": all_over,
        "wall's top": all_over,
        "slot": own("slot", "width_tolerance_mm"),
        "wall": apart("outside", "inside"),
        "slot's place": zone("slot", "position", "base", "far side"),
    }

    def distance(self, x, y, z):
        f, middle = self.faults, self.wall + self.slot / 2 + self.faults["slot's place"]
        top = 16 + f["wall's top"] * (x < middle)
        block = np.maximum.reduce([-x - f["wall"], x - 30, -y, y - top, -z, z - 24])
        return np.maximum(block, np.minimum((self.slot + f["slot"]) / 2 - np.abs(x - middle), y - 6 - f["floor"]))

    def model(self):
        a, b = self.wall, self.wall + self.slot
        outline = [(0, 0), (30, 0), (30, 16), (b, 16), (b, 6), (a, 6), (a, 16), (0, 16)]
        ends = [(0, 1, 4), (1, 2, 4), (2, 3, 4), (0, 4, 5), (0, 5, 7), (5, 6, 7)]
        vertices, triangles = parts.prism(outline, ends, 24)
        return CadModel("channel", vertices - vertices.min(0), triangles, "millimetres")

    def features(self):
        planes = {"outside": (0, 8, 12), "inside": (self.wall, 11, 12), "base": (15, 0, 12), "far side": (30, 8, 12)}
        found = {name: {"kind": "plane", "at_mm": at} for name, at in planes.items()}
        return found | {"slot": {"kind": "slot", "at_mm": (self.wall + self.slot / 2, 11, 12)}}


def random_case(seed):
    """Return a part's verdict, and how many times its tolerance its fault is."""
    chance = np.random.default_rng([25, seed])
    kinds = [(kind, fault) for kind in (Plate, Shaft, Channel) for fault in kind.CHECKS]
    (kind, fault), limit, times = kinds[seed % len(kinds)], chance.uniform(0.2, 0.5), chance.uniform(0, 2.2)
    faults, thin = Faults({fault: times * limit * chance.choice([-1, 1])}), chance.uniform(2, 3.5)
    if kind is Plate:
        sizes = chance.uniform((40, 26, 5, 8), (50, 34, 14, 16))
        part = Plate(faults, *sizes[:2], thin if chance.random() < 0.6 else sizes[2], sizes[3])
    elif kind is Shaft:
        part = Shaft(faults, chance.uniform(6.5, 9), thin)
    else:
        part = Channel(faults, thin, chance.uniform(6, 11))
    spacing = min(chance.uniform(0.4, 0.6), thin / 5)
    scan = part.scan(spacing, chance.uniform(0.005, 0.02), chance.uniform(0, 0.7), seed)
    return scan.compared(part.model()).judge(part.plan(fault, limit)).verdict, times
