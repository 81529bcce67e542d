"""All the poses are adjusted at once, against the faces, the outlines, the table's top and its axis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from nelu3d.geometry.icp import outer_sums, total_weight, twist_scales
from nelu3d.geometry.rigid import rotate_vectors, screw, to_twist, transform_points
from nelu3d.geometry.vectors import unit
from nelu3d.reconstruction.registration.correspondences import SAMPLES, Views
from nelu3d.reconstruction.registration.icp import pair_neighbours, pose_equations
from nelu3d.reconstruction.registration.mask_loss import outline_rows
from nelu3d.reconstruction.registration.patches import BIASES, Patches, Sight, Sightings
from nelu3d.reconstruction.registration.table_prior import Link, Posterior, Step, apply_table_prior
from nelu3d.reconstruction.registration.turntable import Axis
from nelu3d.threads import CORES

_MIN_PATCH_PX, _PATCHES_PER_RADIUS = 6, 10
_FREE_SIGMA_PX = 5.0  # of a motion that nothing resists
_OUTLINE_GATE_PX = 1.5
_STRETCHES, _STRETCH_SIGMA_PX = 8, 0.25  # an outline is cut into stretches, and the rays of each share this error
# These are the sigmas of three biases: of all outlines alike, of corners, and of rims that the projector grazes.
_OUTLINE_BIASES_PX = 0.12, 0.25, 0.2
_CONTACT_GATE_PX, _CONTACT_SIGMA_PX = 1.0, 0.04  # of the height of a face that lies on the table
_MIN_CONTACT = 0.01  # share of the samples that must lie on the table
_CONTACT_SAMPLES = 1000
_MAX_STRETCH = 0.01  # the sigma of a stretch that the views cannot show
_ROUNDS = 3  # of reweighting in each step

Slack = Mapping[int, np.ndarray]  # two sigmas of a motion that some views may make together, in each one's frame


@dataclass(frozen=True, eq=False)
class Adjusted:
    poses: np.ndarray  # (views, 4, 4): from each member's camera frame to the first member's
    patches: Patches
    patch_sigma_mm: np.ndarray  # along its normal, from the poses' covariance; NaN where no view sees it
    axis: Axis | None
    steps: Sequence[Step]

    def sigma_mm(self, points_mm: np.ndarray, normals: np.ndarray, side_mm: float) -> np.ndarray:
        """Return the poses' sigma at the nearest patch that faces the same way as each point."""
        seen = np.isfinite(self.patch_sigma_mm)
        tree = KDTree(np.hstack([self.patches.points_mm, side_mm * self.patches.normals])[seen])
        nearest = tree.query(np.hstack([points_mm, side_mm * normals]), workers=CORES)[1]
        return self.patch_sigma_mm[seen][nearest].astype(np.float32)


class Adjustment:
    def __init__(self, views: Views, members: list[int], links: Sequence[Link], slacks: Sequence[Slack]) -> None:
        """The views in `links` are numbered by their place in `members`."""
        self.views, self.members, self._links, self._slacks = views, members, links, slacks
        self.patch_mm = max(_MIN_PATCH_PX * views.pixel_mm, views.radius_mm / _PATCHES_PER_RADIUS)

    def step_by_points(self, poses: np.ndarray) -> Adjusted:
        """Take one step, with the faces as each view's own solve found them."""
        return self.step(poses, *self._sight_points(poses))

    def measure_stretch(self, poses: np.ndarray) -> tuple[float, float]:
        """Return the share by which all the views are too long in depth, for their width, and its sigma.

        A projector that has turned since the calibration stretches depth about twice as much as width. Views from
        different sides then disagree, and every size is wrong by about the share that is returned.
        """
        views, (patches, sights) = self.views, self._sight_points(poses)
        faces = Sightings(patches, sights, poses, views.projector_mm, views.centre_mm, views.pixel_mm)
        looks = poses[:, :3, 2]
        stretching = (looks @ patches.normals.T) * (looks @ (views.centre_mm - patches.points_mm).T)
        for _ in range(_ROUNDS):
            equations = faces.equations(stretching) + self._prior(1 / _MAX_STRETCH)
            covariance = np.linalg.inv(equations[:-1, :-1])
            unknowns = -covariance @ equations[:-1, -1]
            faces.reweigh(unknowns[:-1])
        return float(unknowns[-1]), float(np.sqrt(covariance[-1, -1]))

    def _prior(self, *more: float) -> np.ndarray:
        """Return the precision of the twists, the biases, and further unknowns with these inverse sigmas."""
        weak = twist_scales(self.views.radius_mm) / (_FREE_SIGMA_PX * self.views.pixel_mm)
        return np.diag(np.r_[np.tile(weak, len(self.members)), np.ones(BIASES), more, 0] ** 2)

    def _sight_points(self, poses: np.ndarray) -> tuple[Patches, list[Sight]]:
        samples = self.views.samples[self.members]
        points_mm = np.stack([transform_points(view[:, :3], pose) for view, pose in zip(samples, poses, strict=True)])
        normals = np.stack([rotate_vectors(view[:, 3:6], pose) for view, pose in zip(samples, poses, strict=True)])
        patches, patch = Patches.of(points_mm.reshape(-1, 3), normals.reshape(-1, 3), self.patch_mm)
        heights_mm = patches.heights_mm(patch, points_mm.reshape(-1, 3), normals.reshape(-1, 3))
        sights = map(Sight, patch.reshape(-1, SAMPLES), heights_mm.reshape(-1, SAMPLES), samples[..., 6] ** -2.0)
        return patches, list(sights)

    def step(self, poses: np.ndarray, patches: Patches, sights: Sequence[Sight]) -> Adjusted:
        """Take one Gauss-Newton step from the members' poses. The patches keep their place."""
        views, twists = self.views, 6 * len(self.members)
        faces = Sightings(patches, sights, poses, views.projector_mm, views.centre_mm, views.pixel_mm)
        every = np.tile(np.eye(4), (len(views), 1, 1))
        every[self.members] = poses
        pairs = pair_neighbours(views, self.members, every)
        others = self._outline_equations(pairs, every) + self._contact_equations(pairs, every)
        for _ in range(_ROUNDS):
            equations = others + faces.equations() + self._prior()
            covariance = np.linalg.inv(equations[:-1, :-1])
            free = Posterior(-covariance @ equations[:-1, -1], covariance)
            faces.reweigh(free.unknowns)
        up = None if views.table is None else views.table[:3]
        found = apply_table_prior(free, self._links, poses, up, views.centre_mm, views.radius_mm, views.pixel_mm)
        poses = screw(found.unknowns[:twists].reshape(-1, 6), views.centre_mm) @ poses
        sigma_mm = np.hypot(faces.sigmas_mm(found.covariance), self._slack_sigma_mm(faces, poses))
        return Adjusted(np.linalg.inv(poses[0]) @ poses, patches, sigma_mm, found.axis, found.steps)

    def _slack_sigma_mm(self, faces: Sightings, poses: np.ndarray) -> np.ndarray:
        """Return the sigma that loose joins add to each patch. Noisy normals make the equations underrate it."""
        variance = np.zeros(len(faces.jacobians))
        for slack in self._slacks:
            motions = poses @ [slack.get(view, np.eye(4)) for view in self.members] @ np.linalg.inv(poses)
            moves_mm = np.array([to_twist(motion, self.views.centre_mm) for motion in motions]) @ faces.jacobians.T
            variance += (faces.seen * moves_mm**2).max(0) / 4
        return np.sqrt(variance)

    def _outline_equations(self, pairs: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Build the outlines' equations, with the biases that all outlines share left free within their priors."""
        views, pixel_mm = self.views, self.views.pixel_mm
        rows, weights = outline_rows(views, pairs, poses, SAMPLES, _OUTLINE_GATE_PX * pixel_mm)
        normals = np.nan_to_num(views.outlines[pairs[:, 0], :, 3:5])
        heading = np.round(np.arctan2(normals[..., 1], normals[..., 0]) / (2 * np.pi) * _STRETCHES).astype(int)
        stretch = _STRETCHES * pairs[:, :1] + heading % _STRETCHES
        grazed = 1 - (normals @ unit(views.projector_mm)[:2]) ** 2
        # Several views may check one ray, which makes it no surer.
        ray = pairs[:, :1] * rows.shape[1] + np.arange(rows.shape[1])
        weights /= np.maximum(np.bincount(ray.ravel(), (weights > 0).ravel()), 1)[ray]
        weights /= 1 + np.bincount(stretch.ravel(), weights.ravel())[stretch] * (_STRETCH_SIGMA_PX * pixel_mm) ** 2
        biases = pixel_mm * np.stack([np.ones_like(weights), rows[..., 7], grazed], 2) * _OUTLINE_BIASES_PX
        sums = outer_sums(np.concatenate([rows[..., :6], biases, rows[..., 6:7]], 2), weights)
        equations, own = pose_equations(sums, pairs, self.members), [-4, -3, -2]
        equations -= equations[:, own] @ np.linalg.solve(equations[own][:, own] + np.eye(len(own)), equations[own])
        return _with_biases(np.delete(np.delete(equations, own, 0), own, 1))

    def _contact_equations(self, pairs: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Build the equations which say that a flat face of one placement lies on the table in another."""
        views = self.views
        sums = views.compare(pairs, poses, _CONTACT_SAMPLES, _CONTACT_GATE_PX * views.pixel_mm).contact
        weights = total_weight(sums)
        sums[weights < _MIN_CONTACT * _CONTACT_SAMPLES] = 0
        sums /= (weights.sum() + 1) * (_CONTACT_SIGMA_PX * views.pixel_mm) ** 2
        return _with_biases(pose_equations(sums, pairs, self.members))


def _with_biases(equations: np.ndarray) -> np.ndarray:
    """Insert empty rows and columns for the faces' biases."""
    return np.insert(np.insert(equations, [-1] * BIASES, 0, 0), [-1] * BIASES, 0, 1)
