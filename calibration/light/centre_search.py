"""A first centre for the light, from nothing but the pictures and the poses.

Where two poses nearly touch, the light moves little between them, so a small search finds its direction there. Each
guess is then refined on ever wider gaps, which the false matches of periodic patterns do not survive.
"""

import itertools
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from nelu3d.calibration.camera.bundle import Bundle
from nelu3d.calibration.light.beam import Beam
from nelu3d.calibration.light.pictures import Picture
from nelu3d.geometry.robust import cauchy
from nelu3d.threads import parallel_map

_MAX_NODES = 700  # across the board
_SPREADS = (0.6, 1.1, 1.8)  # r, in units of the camera's own
_MAX_SLOPE = 1.5  # tangent of the widest angle between light and camera
_SEED_GAP = 14.0  # nodes
_SEEDS, _SEED_PROBES, _GUESSES = 3, 200, 4
_PROBES_PER_STOP, _PROBES_FITTED = 2500, 3000
_MISMATCH = 0.05  # of colour; a larger difference counts little more


@dataclass(frozen=True, eq=False)
class _Atlas:
    """Every stop's picture lies on a square grid over the board, one below the other. NaN is unknown."""

    colour: np.ndarray
    rows: int
    step_mm: float
    half_board_mm: np.ndarray

    def at(self, stop: np.ndarray, x_mm: np.ndarray, y_mm: np.ndarray) -> np.ndarray:
        x, y = ((mm + half) / self.step_mm for mm, half in zip((x_mm, y_mm), self.half_board_mm, strict=True))
        y = np.where((y > 0) & (y < self.rows - 1), y + stop * self.rows, -9)
        x, y = np.atleast_2d(np.float32(x), np.float32(y))
        pieces = [slice(row, row + 30_000) for row in range(0, len(x), 30_000)]  # OpenCV's limit
        return np.vstack(
            [cv2.remap(self.colour, x[p], y[p], cv2.INTER_LINEAR, borderValue=(np.nan,) * 4) for p in pieces]
        )


@dataclass(frozen=True, eq=False)
class _Probes:
    """A probe is a point of known colour, in the board frame of another stop to which its light ray is followed."""

    colour: np.ndarray  # (n, 4)
    target: np.ndarray  # (n,)
    pair: np.ndarray  # (n,)
    place_mm: np.ndarray  # (n, 3); z is the gap
    middle_mm: np.ndarray  # (n, 3), in the middle frame
    board_from_middle: np.ndarray  # (n, 3, 3)

    def __getitem__(self, chosen: np.ndarray) -> "_Probes":
        return _Probes(*(part[chosen] for part in vars(self).values()))

    def differences(self, atlas: _Atlas, centres: np.ndarray) -> np.ndarray:
        """Return by how much each probe's colour is missed under each centre, as (centres, n, 4)."""
        by_centre = np.dstack([-self.board_from_middle[..., :2], self.board_from_middle @ self.middle_mm[..., None]])
        x, y, z = (centres @ by_centre[:, axis].T + self.board_from_middle[:, axis, 2] for axis in range(3))
        reach = -self.place_mm[:, 2] / z
        return atlas.at(self.target, self.place_mm[:, 0] + reach * x, self.place_mm[:, 1] + reach * y) - self.colour


def find_centre(bundle: Bundle, pictures: list[Picture]) -> Beam:
    """`bundle` holds the pictures' poses. The camera's own centre comes back if no two poses share any light."""
    beam, random = Beam.from_the_camera(bundle), np.random.default_rng(0)
    atlas = _build_atlas(bundle, pictures)
    probes = _draw_probes(bundle, beam, atlas, random)
    gaps = np.abs(probes.place_mm[:, 2]) / atlas.step_mm
    seeds = _choose_seeds(probes, gaps, atlas, beam)
    guesses = [*itertools.chain(*parallel_map(partial(_guess_centres, atlas=atlas, beam=beam), seeds))]
    limit = 2 * max((np.abs(seed.place_mm[:, 2]).mean() / atlas.step_mm for seed in seeds), default=0)
    while guesses:
        within = np.flatnonzero(gaps < limit)
        fitted = probes[random.choice(within, min(len(within), _PROBES_FITTED), replace=False)]
        ranked = sorted((_refine_centre(guess, fitted, atlas, beam) for guess in guesses), key=lambda pair: pair[0])
        if len(within) == len(gaps):
            return replace(beam, centre=ranked[0][1])
        guesses, limit = [centre for _, centre in ranked[: max(len(ranked) * 2 // 3, 3)]], 2 * limit
    return beam


def _build_atlas(bundle: Bundle, pictures: list[Picture]) -> _Atlas:
    half_mm, camera = bundle.half_board_mm, bundle.camera
    step_mm = max(bundle.pixel_mm * pictures[0].binning, 2 * half_mm.max() / _MAX_NODES)
    columns, rows = (2 * half_mm / step_mm).astype(int).tolist()
    sheets = []
    for picture, rotation, centre_mm in zip(pictures, bundle.rotations, bundle.centres_mm, strict=True):
        grid_from_ray = np.linalg.inv(np.c_[rotation[:, :2] * step_mm, centre_mm - rotation[:, :2] @ half_mm])
        pixels = cv2.initUndistortRectifyMap(
            camera.matrix, camera.distortion, grid_from_ray, np.eye(3), (columns, rows), cv2.CV_32FC2
        )[0]
        sheets.append(picture.at(picture.colour, pixels))
        sheets[-1][picture.at(picture.weight, pixels) < 0.01] = np.nan
    return _Atlas(np.vstack(sheets), rows, step_mm, half_mm)


def _draw_probes(bundle: Bundle, beam: Beam, atlas: _Atlas, random: np.random.Generator) -> _Probes:
    source = np.repeat(np.arange(len(bundle)), _PROBES_PER_STOP)
    target = (source + random.integers(1, len(bundle), len(source))) % len(bundle)
    board_mm = random.uniform(-1, 1, (len(source), 2)) * bundle.half_board_mm
    points_mm = (bundle.rotations[source, :, :2] @ board_mm[..., None])[..., 0] + bundle.centres_mm[source]
    board_from_camera = bundle.rotations[target].mT
    colour = atlas.at(source[:, None], board_mm[:, :1], board_mm[:, 1:])[:, 0]
    return _Probes(
        colour,
        target,
        source * len(bundle) + target,
        (board_from_camera @ (points_mm - bundle.centres_mm[target])[..., None])[..., 0],
        (points_mm - beam.origin_mm) @ beam.axes,
        board_from_camera @ beam.axes,
    )[np.isfinite(colour[:, 0])]


def _choose_seeds(probes: _Probes, gaps: np.ndarray, atlas: _Atlas, beam: Beam) -> list[_Probes]:
    """Choose sets of probes with small gaps, though not nil. They share no stop, so a spoilt one cannot mislead."""
    facing = (np.abs(probes.place_mm[:, :2]) < 0.9 * atlas.half_board_mm).all(1)
    badness = np.abs(np.log(gaps / _SEED_GAP + 1e-6)) + 9 * ~facing
    pairs = [np.flatnonzero(probes.pair == pair) for pair in np.unique(probes.pair)]
    best = sorted((pair[np.argsort(badness[pair])[:_SEED_PROBES]] for pair in pairs), key=lambda p: badness[p].mean())
    seeds: list[np.ndarray] = []
    for seed in best:
        stops = {divmod(probes.pair[each[0]], probes.target.max() + 1) for each in seeds}
        if len(seed) > 20 and probes.target[seed[0]] not in itertools.chain(*stops) and len(seeds) < _SEEDS:
            seeds.append(seed[badness[seed] <= np.median(badness[seed]) + 0.3])
    return [probes[seed] for seed in seeds]


def _cost(differences: np.ndarray) -> np.ndarray:
    """Average over the last two axes. A centre that sends the light off the board explains nothing."""
    squares = np.einsum("...k,...k->...", differences, differences)
    found = np.isfinite(squares)
    unexplained = 0.05 * found.shape[-1]
    total = np.log1p(np.where(found, squares, 0) / _MISMATCH**2).sum(-1)
    return (total + 4 * unexplained) / (found.sum(-1) + unexplained)


def _guess_centres(seed: _Probes, atlas: _Atlas, beam: Beam) -> list[np.ndarray]:
    steps = int(np.clip(_MAX_SLOPE * np.abs(seed.place_mm[:, 2]).mean() / atlas.step_mm, 12, 150))
    slopes = np.dstack(np.meshgrid(*[np.linspace(-_MAX_SLOPE, _MAX_SLOPE, 2 * steps + 1)] * 2)).reshape(-1, 2)
    found: list[tuple[float, np.ndarray]] = []
    for spread in _SPREADS:
        start = beam.camera + (spread - 1) * beam.camera[2] * np.r_[seed.middle_mm[:, :2].mean(0), 1]
        centres, cost = start + np.c_[slopes, np.zeros(len(slopes))], np.full(len(slopes), np.inf)
        rough = _cost(seed[np.arange(min(len(seed.target), 24))].differences(atlas, centres))
        hopeful = np.argsort(rough)[:3000]
        cost[hopeful] = _cost(seed.differences(atlas, centres[hopeful])) + 0.1 * (slopes[hopeful] ** 2).sum(1)
        image = np.float32(cost).reshape(2 * steps + 1, -1)
        lowest = (image == cv2.erode(image, np.ones((7, 7), np.uint8))).ravel() & np.isfinite(cost)
        found += zip(cost[lowest], centres[lowest], strict=True)
    return [centre for _, centre in sorted(found, key=lambda pair: pair[0])[:_GUESSES]]


def _refine_centre(centre: np.ndarray, probes: _Probes, atlas: _Atlas, beam: Beam) -> tuple[float, np.ndarray]:
    """Run Gauss-Newton with Cauchy weights. One unit moves the light by about a node across the usual gap."""
    unit = atlas.step_mm / np.abs(probes.place_mm[:, 2]).mean() / np.array([1, 1, atlas.half_board_mm.max()])
    # Stripes leave the centre free along them; a faint pull picks the place nearest to the camera.
    pull = (unit / np.array([1, 1, beam.camera[2]])) ** 2 / 30
    for _ in range(5):
        here, *around = probes.differences(atlas, centre + np.r_[np.zeros((1, 3)), np.eye(3), -np.eye(3)] * unit / 2)
        rows = np.dstack([*(np.array(around[:3]) - around[3:]), -here])
        rows = rows[np.isfinite(rows).all((1, 2))].astype(float)
        rows = (rows * np.sqrt(cauchy((rows[..., -1] ** 2).sum(1) / _MISMATCH**2))[:, None, None]).reshape(-1, 4)
        normal = rows.T @ rows
        gradient = normal[:3, 3] + pull * (beam.camera - centre) / unit
        step = np.linalg.solve(normal[:3, :3] + np.diag(pull + 1e-9), gradient)
        centre = centre + unit * step / max(np.abs(step).max() / 3, 1)
    return float(_cost(probes.differences(atlas, centre[None]))[0]), centre
