"""Stripes made for one rig, after "Optimal Structured Light a la Carte" (Mirdehghan et al., CVPR 2018).

As there, gradient descent lowers a soft count of the decoder's mistakes, within a bound on frequency. The decoder
modelled here is this scanner's: it compares a few neighbouring pixels at once, up to a gain and an offset, and then
refines between columns, so the precision of that refinement is part of the loss.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.profiles.patterns import MAX_CHANNELS
from nelu3d.scanner.patterns.families import wave_light
from nelu3d.scanner.patterns.sets import PatternSet, paint, stripe_index

_STEPS = 100
_WINDOW_PX = 7  # neighbours that the decoder weighs together
_MISMATCH = 0.08  # error of the coarse search that no averaging removes, as a share of white
_SEARCHED_VOLUMES = 2.5  # the decoder searches on past the volume, where a wall may stand
_CLIPPING_COST = 3000
_LIMITS = {
    "blur_px": (0, 100),
    "noise": (1e-4, 0.5),
    "gamma": (0.2, 5),
    "indirect": (0, 0.9),
    "disparity_px": (2, 8192),
    "shortest_period_px": (2, 1000),
}


@dataclass(frozen=True)
class Conditions:
    """These describe what the rig does to a pattern. Lengths are in projector pixels, and light is a share of white."""

    blur_px: float = 1.5  # Gaussian sigma of both lenses together, in the middle of the volume
    noise: float = 0.01  # of one pixel
    gamma: float = 2.2  # light rises as this power of the pixel value
    indirect: float = 0.1  # light that arrives after a bounce
    disparity_px: float = 200  # stretch of the pattern that one camera ray crosses within the volume
    shortest_period_px: float = 16

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise Refusal(
                    f"Cannot optimise patterns for {name} = {value:g}.", f"Give a value from {low} to {high}."
                )


def optimise_patterns(
    width: int,
    height: int,
    count: int,
    conditions: Conditions,
    *,
    angle_deg: float = 0,
    seed: int = 0,
    progress: Progress | None = None,
) -> PatternSet:
    if not 1 <= count <= MAX_CHANNELS:
        raise Refusal(f"Cannot optimise {count} patterns.", f"Ask for 1 to {MAX_CHANNELS}.")
    columns = stripe_index(width, height, angle_deg)
    length = int(columns.max()) + 1
    reach = min(math.ceil(_SEARCHED_VOLUMES * conditions.disparity_px), length)
    # The code is a ring of whole reaches, so that it has no ends and its comparisons are equal blocks.
    ring = reach * max(math.ceil(length / reach), 2)
    if conditions.shortest_period_px > length / 2:
        raise Refusal(f"No stripes with that shortest period fit {length} pixels.", f"Make it {length // 2} or less.")
    passband = torch.fft.rfftfreq(ring) <= 1 / conditions.shortest_period_px

    def in_band(light: Tensor) -> Tensor:
        return torch.fft.irfft(torch.fft.rfft(light) * passband, ring)

    def bounded(light: Tensor) -> Tensor:
        return in_band(light).clamp(0, 1)

    # From noise, descent ends in stripes that scan worse than plain waves. So it starts from those.
    start = torch.from_numpy(wave_light(math.floor(ring / conditions.shortest_period_px), count, ring)).float()
    jitter = 0.05 * torch.randn(count, ring, generator=torch.Generator().manual_seed(seed))
    light = bounded(start + jitter).requires_grad_()
    optimiser = torch.optim.Adam([light])
    for step in (progress or Progress()).track("Optimising patterns", range(_STEPS)):
        optimiser.param_groups[0]["lr"] = 0.02 * (1 - step / _STEPS)
        optimiser.zero_grad()
        # Mostly in focus, but the ends of the volume and slanted surfaces blur more.
        spread_px, confusion = _predict_errors(
            bounded(light), conditions, conditions.blur_px * (1 + step % 3 // 2), reach
        )
        # Clipping adds harmonics past the bound, which a slanted surface blurs away.
        clipped = (in_band(light) - bounded(light)).square().mean()
        (spread_px.mean().log() + 3 * confusion.log1p().mean() + _CLIPPING_COST * clipped).backward()
        optimiser.step()
    values = bounded(light.detach())[:, :length].numpy() ** (1 / conditions.gamma)
    return PatternSet(f"optimised-{count}", paint(np.asarray(values), columns))


def _predict_errors(light: Tensor, conditions: Conditions, blur_px: float, reach: int) -> tuple[Tensor, Tensor]:
    """Return, for each column of `light` (count, ring), its position's spread and its odds of a false match."""
    seen = (1 - conditions.indirect) * _blur(light, blur_px)
    # Bounced light is a wide blur. An offset absorbs only the part that all the patterns share.
    bounced = conditions.indirect * _blur(light, conditions.disparity_px / 8)
    variance = conditions.noise**2 + (bounced - bounced.mean(0)).square().mean()

    windows = torch.cat([seen.roll(shift - _WINDOW_PX // 2, 1) for shift in range(_WINDOW_PX)]).T
    windows = (windows - windows.mean(1, keepdim=True)) / _WINDOW_PX**0.5
    contrast = (windows.square().sum(1) + 1e-8).sqrt()

    pixel_slope2 = (seen.roll(-1, 1) - seen).square().sum(0)
    window_slope2 = 2 * (contrast * contrast.roll(-1) - (windows * windows.roll(-1, 0)).sum(1))
    spread_px = (2 * variance / (pixel_slope2 + window_slope2 + 1e-5)).sqrt()

    def with_next_block(blocks: Tensor) -> Tensor:
        return torch.cat([blocks, blocks.roll(-1, 0)], 1)

    # Each column against the `reach` after it. Distance is what is left when gain and offset have done their best.
    ours = torch.cat([contrast[:, None], windows], 1).unflatten(0, (-1, reach))
    theirs = with_next_block(torch.cat([contrast[:, None], -windows], 1).unflatten(0, (-1, reach)))
    sharpness = -1 / (variance + _MISMATCH**2)
    odds = (sharpness * ours @ theirs.mT).clamp(min=-30).exp()
    shift = torch.arange(2 * reach) - torch.arange(reach)[:, None]
    cost = (shift / conditions.shortest_period_px).clamp(0, 1) * (shift <= min(reach, len(contrast) // 2))
    return spread_px, (odds * cost).sum(2).flatten()


def _blur(light: Tensor, sigma_px: float) -> Tensor:
    length = light.shape[1]
    transfer = torch.exp(-2 * (math.pi * sigma_px * torch.fft.rfftfreq(length)) ** 2)
    return torch.fft.irfft(torch.fft.rfft(light) * transfer, length)
