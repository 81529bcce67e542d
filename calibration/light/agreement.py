"""The light's part in the adjustment: one ray has one colour, at whichever stop it is caught."""

from dataclasses import dataclass, replace

import numpy as np

from nelu3d.calibration.camera.bundle import FLATNESS, INTRINSICS, POSE, PROJECTOR, SHARED, Bundle, height_terms
from nelu3d.calibration.light.beam import Beam
from nelu3d.calibration.light.falloff import Falloff
from nelu3d.calibration.light.pictures import Picture
from nelu3d.geometry.robust import cauchy
from nelu3d.threads import parallel_map, read_ahead

_MAX_SAMPLES, _PIXELS_PER_SAMPLE = 70_000, 5
# Neighbouring samples share the errors of the paper and the lens, so a whole board counts as only so many.
_INDEPENDENT_SAMPLES = 300
_TWO_WAY = 0.1  # light that varies this much at right angles to its stripes says something there too
_MIN_COLOUR_ERROR = 5e-4


def subtract_ray_colours(colour: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Subtract its ray's colour from each (stops, rays, k), allowing for each stop's brightness and contrast."""
    total = weight.sum(0)
    usual = np.einsum("sr,srk->rk", weight / (total + 1e-12), colour)
    shares = weight * (1 - weight / (total + 1e-12))
    shares = (shares / (shares.sum(1, keepdims=True) + 1e-12))[:, None]
    ours, theirs = colour - shares @ colour, usual - shares @ usual
    return ours - (shares @ (ours * theirs) / (shares @ theirs**2 + 1e-6)).clip(0.5, 2) * theirs


@dataclass(frozen=True, eq=False)
class Caught:
    """These are the light rays where they meet each stop. Arrays begin (stops, rays)."""

    points_mm: np.ndarray
    board_mm: np.ndarray
    pixels: np.ndarray
    colour: np.ndarray
    weight: np.ndarray  # 0 where the ray was not seen

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("sr,sr...->r...", self.weight / (self.weight.sum(0) + 1e-12), values)

    def residuals(self) -> np.ndarray:
        return subtract_ray_colours(self.colour, self.weight)

    def stop_weights(self) -> np.ndarray:
        """Weight each stop by 1 or less, and by little if its colours fit much worse than the others'."""
        return self._stop_weights(np.linalg.norm(self.residuals(), axis=-1))

    def _stop_weights(self, sizes: np.ndarray) -> np.ndarray:
        misfits = (self.weight * sizes).sum(1) / (self.weight.sum(1) + 1e-12)
        return np.maximum(misfits / (2 * np.median(misfits) + 1e-9), 1) ** -4

    def downweight_outliers(self) -> "Caught":
        """Put little weight on a spoilt stop, and on whatever hides or shades a part of the board."""
        caught, sound = self, self.weight > 0.3
        for _ in range(2 if sound.any() else 0):
            residuals = caught.residuals()
            squares = np.einsum("srk,srk->sr", residuals, residuals)
            stop_weights, squares = caught._stop_weights(np.sqrt(squares)), squares * self.weight
            usual = np.median(squares[sound]) + _MIN_COLOUR_ERROR**2
            caught = replace(self, weight=self.weight * cauchy(squares / (10 * usual)) * stop_weights[:, None])
        return caught


@dataclass(frozen=True, eq=False)
class Agreement:
    stops: list[int]
    pictures: list[Picture]
    beam: Beam  # its frame stays, and the bundle holds its centre
    middle_mm: np.ndarray  # (rays, 2)

    @classmethod
    def of(cls, stops: list[int], pictures: list[Picture], beam: Beam, bundle: Bundle) -> "Agreement":
        samples = min(pictures[0].weight.size // _PIXELS_PER_SAMPLE, _MAX_SAMPLES)
        board_mm = np.random.default_rng(0).uniform(-1, 1, (len(stops), samples // len(stops) ** 2, 2))
        points_mm = board_mm * bundle.half_board_mm @ bundle.rotations[stops, :, :2].mT + bundle.centres_mm[stops, None]
        return cls(stops, pictures, beam, beam.coordinates(points_mm)[..., :2].reshape(-1, 2))

    @property
    def samples(self) -> int:
        return len(self.stops) * len(self.middle_mm)

    def beam_of(self, bundle: Bundle) -> Beam:
        return replace(self.beam, centre=bundle.shared[PROJECTOR])

    def catch(self, bundle: Bundle) -> Caught:
        rays = self.beam_of(bundle).rays(self.middle_mm)

        def at_stop(place: int) -> tuple[np.ndarray, ...]:
            picture, (points_mm, board_mm) = self.pictures[place], bundle.intersect(self.stops[place], *rays)
            pixels = bundle.pixels_of(points_mm, board_mm)
            weight = picture.at(picture.weight, pixels)
            return points_mm, board_mm, pixels, picture.at(picture.colour, pixels), weight * (weight > 0.01)

        parts = parallel_map(at_stop, range(len(self.stops)))
        caught = Caught(*(np.array(part, float) for part in zip(*parts, strict=True)))
        return replace(caught, weight=caught.weight * (np.count_nonzero(caught.weight, 0) > 1))

    def __call__(self, bundle: Bundle) -> tuple[list[int], np.ndarray]:
        """Form normal equations over the shared unknowns, these poses and the residual, eliminating rays' colours."""
        beam, caught = self.beam_of(bundle), self.catch(bundle).downweight_outliers()
        seen = [np.flatnonzero(weight) for weight in caught.weight]
        gradients = np.zeros((*caught.colour.shape, 2))

        def linearise(place: int) -> np.ndarray:
            gradients[place, seen[place]], jacobian = self._linearise(bundle, beam, caught, place, seen[place])
            return jacobian

        jacobians = parallel_map(linearise, range(len(seen)))
        # A ray's gradient is averaged over the stops, so that its noise does not pass for information.
        colours, steepness, directions = np.linalg.svd(caught.mean(gradients), full_matrices=False)
        ways = 2 if np.mean(steepness[:, 1] ** 2) > _TWO_WAY * np.mean(steepness[:, 0] ** 2) else 1
        gradient = steepness[..., None] * directions
        if ways == 1:
            gradient = _smooth_directions(gradient[:, 0], caught.weight.sum(0), self.middle_mm)[:, None]
        residuals = np.einsum("srk,rkw->srw", caught.residuals(), colours[..., :ways])

        size = SHARED + POSE * len(seen) + 1
        normal, sums = np.zeros((size, size)), np.zeros((len(gradient), ways, size))

        def weigh(place: int) -> tuple[np.ndarray, np.ndarray]:
            """Return the stop's own normal equations, and its weighted rows for every ray."""
            rays, weighted = seen[place], np.zeros((len(gradient), ways, SHARED + POSE + 1))
            rows = np.dstack([gradient[rays] @ jacobians[place], residuals[place, rays]])
            weighted[rays] = own = rows * caught.weight[place, rays, None, None]
            return np.tensordot(own, rows, ((0, 1), (0, 1))), weighted

        for place, (own, weighted) in enumerate(read_ahead(weigh, range(len(seen)))):
            pose = slice(SHARED + POSE * place, SHARED + POSE * (place + 1))
            columns = np.r_[:SHARED, pose, size - 1]
            normal[np.ix_(columns, columns)] += own
            sums[..., :SHARED] += weighted[..., :SHARED]
            sums[..., pose], sums[..., -1] = weighted[..., SHARED:-1], sums[..., -1] + weighted[..., -1]
        sums = (sums / np.sqrt(caught.weight.sum(0) + 1e-12)[:, None, None]).reshape(-1, size)
        normal -= sums.T @ sums
        variance = normal[-1, -1] / (ways * caught.weight.sum() + 1e-12) + _MIN_COLOUR_ERROR**2
        normal *= _INDEPENDENT_SAMPLES / len(gradient) / variance
        centre = np.r_[PROJECTOR, -1]
        normal[np.ix_(centre, centre)] += self.falloff(bundle, caught, self.paper_signals(caught)).centre_equations
        return self.stops, normal

    def paper_signals(self, caught: Caught) -> np.ndarray:
        """Return white less black, (stops, rays), which is NaN off the paper."""
        signals = np.array([p.at(p.paper_signal, at) for p, at in zip(self.pictures, caught.pixels, strict=True)])
        return np.where(caught.weight < 0.1, np.nan, signals)

    def falloff(self, bundle: Bundle, caught: Caught, signals: np.ndarray) -> Falloff:
        exposures = np.array([picture.exposure for picture in self.pictures])
        return Falloff.of(signals, exposures, caught.points_mm, bundle.normals[self.stops], self.beam_of(bundle))

    def shifts_px(self, bundle: Bundle) -> tuple[np.ndarray, np.ndarray]:
        """Measure how far each stop's light lies from the others', towards the camera, and the sigma of that.

        A shift is NaN where it cannot be told. Light from no single lens fits badly at any shift: its sigma is large.
        """
        beam, caught = self.beam_of(bundle), self.catch(bundle)
        step_mm = (beam.centre - beam.camera)[:2] / max(beam.parallax, 1e-9) * bundle.pixel_mm / 2
        ahead, behind = (replace(self, middle_mm=self.middle_mm + step).catch(bundle) for step in (step_mm, -step_mm))
        slope, residuals = caught.mean(ahead.colour - behind.colour), caught.residuals()
        shared = caught.weight * (1 - caught.weight / (caught.weight.sum(0) + 1e-12))
        information = shared @ (slope**2).sum(1)
        shifts_px = np.einsum("sr,srk,rk->s", caught.weight, residuals, slope) / (information + 1e-12)
        left = replace(caught, colour=caught.colour - shifts_px[:, None, None] * slope)
        misfit = np.einsum("sr,srk->s", caught.weight, left.residuals() ** 2) / (caught.weight.sum(1) + 1e-12)
        told = (information > 0.05 * np.median(information)) & (left.stop_weights() > 0.1)
        return np.where(told, shifts_px, np.nan), np.sqrt(np.median(misfit) / (information + 1e-12))

    def _linearise(self, bundle: Bundle, beam: Beam, caught: Caught, place: int, rays: np.ndarray) -> tuple:
        """Return the colour's gradient on the middle plane (n, 4, 2), and how the unknowns move the light there."""
        if not len(rays):
            return np.zeros((0, 4, 2)), np.zeros((0, 2, SHARED + POSE))
        stop, picture, middle_mm = self.stops[place], self.pictures[place], self.middle_mm[rays]
        points_mm, normal = caught.points_mm[place, rays], bundle.normals[stop]
        pixels, by_point, by_intrinsics = bundle.project(points_mm)
        z = (points_mm - beam.origin_mm) @ beam.axes[:, 2]
        spread = (1 + beam.centre[2] * z)[:, None, None]
        slopes = (beam.centre[:2] - middle_mm * beam.centre[2])[..., None]
        middle_by_point = (beam.axes.T[:2] + slopes * beam.axes[:, 2]) / spread
        # A pixel's point stays on the paper, so it is fixed by the pixel and by the paper's height.
        by_pixel_and_height = middle_by_point @ np.linalg.inv(np.hstack([by_point, np.tile(normal, (len(z), 1, 1))]))
        by_pixel, by_height = by_pixel_and_height[..., :2], by_pixel_and_height[..., 2:]

        jacobian = np.zeros((len(z), 2, SHARED + POSE))
        jacobian[..., INTRINSICS] = -by_pixel @ by_intrinsics
        jacobian[..., FLATNESS] = by_height * height_terms(caught.board_mm[place, rays] / bundle.half_board_mm)[:, None]
        by_centre = np.dstack([np.tile(np.eye(2), (len(z), 1, 1)), -middle_mm])
        jacobian[..., PROJECTOR] = by_centre * z[:, None, None] / spread
        lever = np.cross(points_mm - bundle.centres_mm[stop], normal)
        jacobian[..., SHARED:] = by_height * np.c_[lever, np.tile(normal, (len(z), 1))][:, None]
        steps = np.eye(2) * picture.binning / 2
        colour = picture.colour
        gradient = np.dstack([picture.at(colour, pixels + s) - picture.at(colour, pixels - s) for s in steps])
        return gradient / picture.binning @ np.linalg.inv(by_pixel), jacobian


def _smooth_directions(gradient: np.ndarray, weight: np.ndarray, middle_mm: np.ndarray) -> np.ndarray:
    """Stripes bend only gently. Noise in their direction would seem to fix the light's centre along them."""
    across, along = np.linalg.eigh((gradient * weight[:, None]).T @ gradient)[1].T[::-1]
    x, y = (middle_mm / np.abs(middle_mm).max(0)).T
    terms = np.polynomial.legendre.legvander2d(x, y, [3, 3])
    steepness, root = gradient @ across, np.sqrt(weight)
    bend = terms @ np.linalg.lstsq(terms * (steepness * root)[:, None], gradient @ along * root, rcond=1e-3)[0]
    return steepness[:, None] * (across + bend[:, None] * along)
