"""Machined parts of known size, and the ways in which a table or a hand really presents them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from unittest.mock import patch

import numpy as np
import trimesh
from scipy.optimize import least_squares

from nelu3d.core.views import ViewLabel
from nelu3d.core.whole import Whole
from nelu3d.drivers.virtual.scenes import STAND_Y, STILL, Body, Finish, move_body
from nelu3d.drivers.virtual.shapes import BENCH, Pose, box, column, disc, from_axis, turn, union
from nelu3d.drivers.virtual.world import World
from nelu3d.geometry.rigid import rotate_vectors, transform_points

UPRIGHT, ON_ITS_SIDE, UPSIDE_DOWN = turn(), turn(90), turn(z_deg=180)
_FINISH = Finish(0.65, 0.05)
_FACE_MARGIN_MM, _MIN_FACE_VERTICES = 2.0, 200


@dataclass(frozen=True)
class Part:
    """It touches all six sides of a box about the origin. Its frame is the bench's: y points down."""

    name: str
    half_mm: tuple[float, float, float]
    distance: Callable[[np.ndarray], np.ndarray]

    @property
    def body(self) -> Body:
        reach = np.add(self.half_mm, 1)
        return Body(self.distance, tuple(-reach), tuple(reach), _FINISH)

    def distance_mm(self, points_mm: np.ndarray) -> np.ndarray:
        return self.distance(points_mm.T.astype(np.float32))


def block(half_mm: tuple[float, float, float], rounding_mm: float = 0) -> Part:
    return Part("block", half_mm, lambda points: box(points, (0, 0, 0), half_mm, rounding_mm))


def ell(half_mm: tuple[float, float, float], rounding_mm: float = 0) -> Part:
    x, y, z = half_mm
    legs = ((0, 0.6 * y, 0), (x, 0.4 * y, z)), ((-0.55 * x, 0, 0.2 * z), (0.45 * x, y, 0.8 * z))
    return Part("ell", half_mm, lambda points: union(*(box(points, *leg, rounding_mm) for leg in legs)))


def drilled(half_mm: tuple[float, float, float], rounding_mm: float = 0) -> Part:
    """A block with one hole through it, off its middle."""
    whole, place = block(half_mm, rounding_mm), column(0.4 * half_mm[0], 0, 0.3 * half_mm[2])
    return Part("drilled", half_mm, lambda points: np.maximum(whole.distance(points), 6 - from_axis(points - place)))


def channel(half_mm: tuple[float, float, float], rounding_mm: float = 0) -> Part:
    whole, (x, y, z) = block(half_mm, rounding_mm), half_mm
    slot = (0.1 * x, -y, 0), (0.55 * x, 0.7 * y, 2 * z)
    return Part("channel", half_mm, lambda points: np.maximum(whole.distance(points), -box(points, *slot)))


def cylinder(half_mm: tuple[float, float, float], rounding_mm: float = 0) -> Part:
    _, y, radius = half_mm
    return Part(
        "cylinder", (radius, y, radius), lambda points: disc(from_axis(points), points[1], radius, (-y, y), rounding_mm)
    )


def tray(half_mm: tuple[float, float, float] = (28, 7, 19), wall_mm: float = 3) -> tuple[Part, trimesh.Trimesh]:
    """With its CAD model. All its edges are sharp."""
    x, y, z = half_mm
    whole, pocket = block(half_mm), ((0, -wall_mm, 0), (x - wall_mm, y, z - wall_mm))
    rings = (0, y), (0, -y), (wall_mm, -y), (wall_mm, y - wall_mm)  # how far in, and how far down
    around = (-1, -1), (1, -1), (1, 1), (-1, 1)
    corners = [(a * (x - inset), down, b * (z - inset)) for inset, down in rings for a, b in around]
    walls = [
        4 * ring + np.array([side, (side + 1) % 4, (side + 1) % 4 + 4, side + 4])
        for ring in range(3)
        for side in range(4)
    ]
    model = trimesh.Trimesh(corners, [(3, 2, 1, 0), *walls, (12, 13, 14, 15)])
    model.fix_normals()
    return Part("tray", half_mm, lambda points: np.maximum(whole.distance(points), -box(points, *pocket))), model


@dataclass(frozen=True)
class Step:
    """A block with a step in it: rounds on its outside edges, a chamfer in its inside corner, and a scratch."""

    rounding_mm: float = 1.0
    chamfer_mm: float = 1.0
    scratch_mm: float = 0.15  # deep, and bell-shaped. It stands upright, in the middle of the tall side

    @property
    def part(self) -> Part:
        return Part("step", (24, 14, 16), self._distance)

    def _distance(self, points: np.ndarray) -> np.ndarray:
        x, y, z = points
        legs = ((0, 8, 0), (24, 6, 16)), ((-12, 0, 0), (12, 14, 16))
        wedge = np.maximum((x - (y - 2) - self.chamfer_mm) / np.sqrt(2), box(points, (0, 2, 0), (3, 3, 14)))
        bell = np.exp(-((z / 0.4) ** 2 + (y / 3) ** 2).clip(0, 60) / 2) * (x < -20)
        return union(*(box(points, *leg, self.rounding_mm) for leg in legs), wedge) + self.scratch_mm * bell

    def measure(self, points_mm: np.ndarray) -> "Step":
        """Each size, fitted to the points near it, which are in the part's frame."""
        x, y, z = np.abs(np.add(points_mm, (24, 0, 0))).T
        near_scratch = (x < 1) & (y < 9) & (z < 1.6)
        near_round = (np.maximum(x, 16 - z) < 1.5 * self.rounding_mm) & (y < 10)
        near_chamfer = (np.hypot(points_mm[:, 0], points_mm[:, 1] - 2) < 1.3 * self.chamfer_mm) & (z < 10)
        sizes = {}
        for name, near in ("rounding_mm", near_round), ("chamfer_mm", near_chamfer), ("scratch_mm", near_scratch):

            def misfit_mm(guess: np.ndarray, name: str = name, near: np.ndarray = near) -> np.ndarray:
                return replace(self, **{name: guess[0]}).part.distance_mm(points_mm[near]) - guess[1]

            sizes[name] = float(least_squares(misfit_mm, [getattr(self, name) / 2, 0.01], diff_step=1e-2).x[0])
        return Step(**sizes)


@dataclass(frozen=True, eq=False)
class Presentation:
    """A part, and its pose on the bench in each view."""

    part: Part
    poses: dict[ViewLabel, Pose]

    @classmethod
    def of(
        cls,
        part: Part,
        placements: tuple[np.ndarray, ...] = (UPRIGHT,),
        handling: str = "steady",
        seed: int = 0,
        views: int = 8,
    ) -> "Presentation":
        """`handling` is "steady", "slipping" on a table, or "by hand", with no angles."""
        chance, poses = np.random.default_rng(seed), {}
        corners = np.array(list(product(*((-side, side) for side in part.half_mm)))).T
        for placement, laid in enumerate(placements):
            spin_deg, place_mm = chance.uniform(-180, 180), chance.uniform(-4, 4, 2)
            slips = chance.choice(range(1, views), chance.integers(1, 3), replace=False)
            for view in range(views):
                if handling == "by hand" or (handling == "slipping" and view in slips):
                    size = 3 if handling == "by hand" else np.exp(chance.uniform(np.log(0.1), np.log(1.5)))
                    spin_deg += 2 * size * chance.uniform(-1, 1)
                    place_mm = (place_mm + size * chance.uniform(-1, 1, 2)).clip(-6, 6)
                angle_deg = view * 360 / views
                table, rotation = turn(0, angle_deg + chance.normal(0, 0.02)), turn(0, spin_deg) @ laid
                origin = column(place_mm[0], STAND_Y - (rotation @ corners)[1].max(), place_mm[1])
                label = ViewLabel(f"{len(poses):03d}", str(placement), None if handling == "by hand" else angle_deg)
                poses[label] = Pose(table @ rotation, table @ origin)
        return cls(part, poses)

    def staged(self, world: World) -> Iterator[ViewLabel]:
        """Each view's label, while the part lies in that world as the view shows it."""
        for label, pose in self.poses.items():
            with patch.dict(STILL, presented=move_body(self.part.body, pose)):
                world.place("presented")
                world.configure(world.settings)  # which forgets the last view
                yield label
        world.clear()

    def unlabelled(self) -> "Presentation":
        return replace(self, poses={ViewLabel(label.name): pose for label, pose in self.poses.items()})

    def camera_from_part(self, name: str) -> np.ndarray:
        (pose,) = (pose for label, pose in self.poses.items() if label.name == name)
        parts = BENCH.rotation @ pose.rotation, BENCH.rotation @ pose.origin + BENCH.origin
        return np.vstack([np.hstack(parts), [0, 0, 0, 1]]).astype(float)

    def in_part_frame(self, whole: Whole) -> tuple[np.ndarray, np.ndarray]:
        """The mesh's vertices and normals."""
        part_from_camera = np.linalg.inv(self.camera_from_part(whole.report["frame"]))
        return transform_points(whole.mesh.vertices_mm, part_from_camera), rotate_vectors(
            whole.mesh.normals, part_from_camera
        )

    def size_errors_mm(self, whole: Whole) -> list[tuple[float, float]]:
        """Along each axis on which both ends were measured: the error in size, and the sigma stated for it.

        That sigma is only the part that no averaging removes, for two faces that err in opposite directions.
        """
        (points_mm, normals), errors = self.in_part_frame(whole), []
        nearest_mm = self.part.distance_mm(points_mm)
        for axis, half_mm in enumerate(self.part.half_mm):
            faces = [
                (side * normals[:, axis] > 0.99) & (side * points_mm[:, axis] > half_mm - _FACE_MARGIN_MM)
                for side in (-1, 1)
            ]
            if min(map(np.count_nonzero, faces)) >= _MIN_FACE_VERTICES:
                error_mm = sum(np.median(nearest_mm[face]) for face in faces)
                errors.append((float(error_mm), float(sum(np.median(whole.shared_sigma_mm[face]) for face in faces))))
        return errors


def random_presentation(seed: int) -> Presentation:
    """Every kind of part and of handling comes round in turn. Sizes, edges, places and slips are random."""
    chance = np.random.default_rng([seed, 1])
    half_mm = tuple(chance.uniform((20, 9, 13), (30, 18, 20)).round(1).tolist())
    part = (block, ell, drilled, channel, cylinder)[seed % 5](half_mm, chance.choice([0, 0.2, 0.5, 1.0]))
    ways = (UPRIGHT,), (UPRIGHT, ON_ITS_SIDE), (UPRIGHT, UPSIDE_DOWN)
    return Presentation.of(part, ways[seed % 3], ("slipping", "by hand")[seed % 2], seed)
