"""Training the colour field on light-ray coordinates: the stripes, then a multiresolution grid from coarse to fine.

It is first trained without the validation stops, which say what each part may learn, and then on all stops. Each level
of the grid takes what the coarser ones have left.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nelu3d.calibration.field.gathering import gather
from nelu3d.calibration.field.layout import lay_out
from nelu3d.calibration.field.ray_equations import Precisions, RayEquations, choose_precisions
from nelu3d.calibration.field.stripe_training import StripeFit, retrain_stripes, train_stripes
from nelu3d.calibration.field.validation import Validation, validate
from nelu3d.calibration.field.volume import margin_of
from nelu3d.calibration.light.disturbances import require_still_projector
from nelu3d.calibration.light.stops import Stops
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.field.calibration import Field, bake_table
from nelu3d.reconstruction.field.colour_field import ColourField, FieldShape, Level, StripeFamily, add_nodes
from nelu3d.reconstruction.field.light_rays import LightRays

_KNOWN_TO = 0.05  # the standard error of a light ray's colour, past which it counts as unknown
_STRIPED = 0.4  # a channel has stripes if it changes this much less along them, in squares, than across them
_LONG_TEXELS = 5  # length over width; only light that is striped throughout gets longer ones
_STRIPES_SUFFICE = 0.15  # if the grid adds less than this share to them, they are believed where no board was seen
_REACH = 0.25  # of the field's length: how far along a stripe that goes
STRIDES = ((32, 16), (8, 8), (1, 16), (4, 4), (1, 4), (2, 2), (1, 1))  # texels along u and along v
_PASSES = 2
# A level keeps its strongest features: as many as leave an error in colour of the first figure, within the first
# size in bytes, or else, where no stripes carry the patterns, as many as the second pair asks for.
_NEGLIGIBLE, _TOLERABLE = 1e-4, 4e-3
_SMALL_BYTES, _MAX_BYTES = (2e6, 11e6), (3e6, 32e6)  # for a coarser level, and for the finest


@dataclass(frozen=True, eq=False)
class Learnt:
    field: Field
    known: np.ndarray  # (rows, columns)
    light_rays: LightRays
    validation: Validation
    left_out: dict[str, str]
    lamp_variation: float = 0.0  # of the frames' brightness through the sweep, one sigma


def learn_along_light_rays(stops: Stops, progress: Progress) -> Learnt:
    layout = lay_out(stops, margin=margin_of(stops))
    gathered, light_rays = gather(stops, layout, progress), layout.light_rays(stops)
    require_still_projector(stops.moved | gathered.shifted, stops.photographs)  # moves too large to be measured
    trained = train_with_validation(gathered.training, gathered.validation, layout.aspect, progress)
    gathered.training.absorb(gathered.validation)
    del gathered.validation  # which leaves room for the table
    validation = validate(stops, gathered.held_out, bake_table(trained.field, trained.known, light_rays), progress)
    trained = train_on_all(gathered.training, trained, progress)
    lamp_variation = float(np.std(gathered.gains))
    return Learnt(trained.field, trained.known, light_rays, validation, gathered.left_out, lamp_variation)


@dataclass(frozen=True, eq=False)
class _Family:
    channels: np.ndarray
    along_u: bool
    fit: StripeFit


@dataclass(frozen=True, eq=False)
class Trained:
    field: ColourField
    known: np.ndarray  # (rows, columns)
    families: list[_Family]
    chosen: dict[tuple[int, int], Precisions]  # for the levels that gained


def train_with_validation(
    training: RayEquations, validation: RayEquations, aspect: float, progress: Progress
) -> Trained:
    families = []
    for along_u, channels in enumerate(_striped_channels(training, validation, aspect)):
        if len(channels):
            parts = (_select_channels(equations, channels, bool(along_u)) for equations in (training, validation))
            families.append(_Family(channels, bool(along_u), train_stripes(*parts)))
    return _train_levels(training, families, validation, progress)


def train_on_all(equations: RayEquations, before: Trained, progress: Progress) -> Trained:
    families = [
        replace(each, fit=retrain_stripes(each.fit, _select_channels(equations, each.channels, each.along_u)))
        for each in before.families
    ]
    return _train_levels(equations, families, before.chosen, progress)


def _train_levels(
    equations: RayEquations,
    families: list[_Family],
    judge: RayEquations | dict[tuple[int, int], Precisions],
    progress: Progress,
) -> Trained:
    """`judge` is the validation stops' equations, or else the precisions that were chosen with them."""
    rows, columns, _, channels = equations.moments.shape
    base = equations[::2, ::2].mean_colour()
    for family in families:
        base[family.channels] = 0
    shape = FieldShape(columns, rows, channels)
    stored = tuple(StripeFamily(family.channels, family.along_u, family.fit.stripes) for family in families)
    coefficients = ColourField(shape, base, stored, ()).coefficients()
    from_stripes, chosen = coefficients[::3, ::3, 0].copy(), {}
    levels: list[Level] = []
    striped = sum(len(family.channels) for family in families) == channels
    task = "Training the colour field" if isinstance(judge, RayEquations) else "Training on every stop"
    for stride in progress.track(task, STRIDES if isinstance(judge, RayEquations) else list(judge)):
        left = equations.residuals_at_nodes(coefficients, stride)
        if isinstance(judge, RayEquations):
            precisions = choose_precisions(left, judge.residuals_at_nodes(coefficients, stride))
        else:
            precisions = judge[stride]
        if precisions:
            chosen[stride] = precisions
            levels.append(_train_level(left, equations, coefficients, stride, precisions, striped))
    seen = equations.weight > _KNOWN_TO**-2
    sampled = seen[::3, ::3]
    added = (coefficients[::3, ::3, 0] - from_stripes)[sampled]
    suffice = striped and added.std() < _STRIPES_SUFFICE * from_stripes[sampled].std()
    known = seen | np.all([_find_reach(family, seen) for family in families], 0) if suffice else seen
    return Trained(ColourField(shape, base, stored, tuple(levels)), known, families, chosen)


def _striped_channels(training: RayEquations, validation: RayEquations, aspect: float) -> tuple[np.ndarray, np.ndarray]:
    """Find the channels whose stripes run along v, and those whose stripes run along u."""
    channels = np.arange(training.moments.shape[-1])
    if aspect > _LONG_TEXELS:
        return channels, channels[:0]
    weight = training.weight + validation.weight
    sound = weight > 0.1 * np.percentile(weight[weight > 0][::20], 90)
    rows, columns = np.argwhere(sound)[:: sound.sum() // 20_000 + 1].T

    def change(down: int, across: int) -> np.ndarray:
        there = np.minimum(rows + down, len(sound) - 1), np.minimum(columns + across, sound.shape[1] - 1)
        a, b = (
            (training.moments[at][:, 0] + validation.moments[at][:, 0]) / (weight[at][:, None] + 1e-6)
            for at in ((rows, columns), there)
        )
        return ((a - b)[sound[there]] ** 2).mean(0) + 1e-9

    # The short step suits fine stripes that slant a little, and the long one shows broad stripes through the noise.
    ratios = np.log([change(step, 0) / change(0, round(step * aspect)) for step in (1, 4, 16)])
    clearest = ratios[np.abs(ratios).argmax(0), channels]
    striped = np.abs(clearest) > -np.log(_STRIPED)
    striped |= striped.mean() > 2 / 3  # the broadest of a set of stripes can hide in the noise
    return channels[striped & (clearest < 0)], channels[striped & (clearest >= 0)]


def _select_channels(equations: RayEquations, channels: np.ndarray, along_u: bool) -> RayEquations:
    if len(channels) < equations.moments.shape[-1]:
        equations = RayEquations(equations.gram, np.ascontiguousarray(equations.moments[..., channels]))
    if along_u:
        equations = RayEquations(
            *(np.ascontiguousarray(part.swapaxes(0, 1)) for part in (equations.gram, equations.moments))
        )
    return equations


def _find_reach(family: _Family, seen: np.ndarray) -> np.ndarray:
    """Mark the texels that lie on a well-measured stripe, and not far along it from where it was seen."""
    seen = np.ascontiguousarray(seen.T) if family.along_u else seen
    rows, columns = seen.shape
    support = family.fit.support
    places = family.fit.stripes.places(rows, columns).clip(0, len(support) - 1).astype(np.intp)
    measured = cv2.erode(support, np.ones((5, 1), np.uint8)).ravel() > 16 * _KNOWN_TO**-2
    near = cv2.dilate(seen.view(np.uint8), np.ones((2 * int(_REACH * rows) + 1, columns // 30 | 1), np.uint8)) > 0
    reached = near & measured[places]
    return reached.T if family.along_u else reached


def _train_level(
    left: RayEquations,
    equations: RayEquations,
    coefficients: np.ndarray,
    stride: tuple[int, int],
    precisions: Precisions,
    striped: bool,
) -> Level:
    """Add the level to `coefficients`. `left` is what they leave of `equations` at its nodes."""
    nodes, finest = left.solve(precisions), stride == (1, 1)
    # Each node is solved as if it stood alone, which blurs. Further passes put back what that lost.
    for _ in range(0 if finest else _PASSES - 1):
        trial = coefficients.copy()
        add_nodes(trial, nodes, stride)
        again = equations.residuals_at_nodes(trial, stride)
        pull = np.minimum([precisions[0], precisions[1], precisions[1]], 1e30).astype(np.float32)[:, None] * nodes
        nodes += RayEquations(again.gram, again.moments - pull).solve(precisions)
    level = _compress_level(nodes, left.weight, stride, striped)
    level.add_to(coefficients)
    return level


def _compress_level(nodes: np.ndarray, weight: np.ndarray, stride: tuple[int, int], striped: bool) -> Level:
    flat, finest = nodes.reshape(weight.size, -1), stride == (1, 1)
    sample = flat[np.flatnonzero(weight)[:: weight.size // 50_000 + 1]].astype(float)
    energies, basis = (part[..., ::-1] for part in np.linalg.eigh(sample.T @ sample / len(sample)))
    lost = np.sqrt(np.cumsum(energies[::-1].clip(0))[::-1] / nodes.shape[-1])
    counts = [
        min(np.count_nonzero(lost > error), int(size[finest] / (2 * weight.size)))
        for error, size in ((_NEGLIGIBLE, _SMALL_BYTES), (np.inf if striped else _TOLERABLE, _MAX_BYTES))
    ]
    decoder = np.ascontiguousarray(basis[:, : max(*counts, 1)].T, np.float32)
    return Level(stride, (flat @ decoder.T).astype(np.float16).reshape(*weight.shape, -1), decoder)
