"""Two faults spoil a whole frame: a blend of two projected images, and a tone curve that the sweep did not have.

Each fault moves the colours in a known direction. Every pixel's depth and share of stray light are left free, so what a
fault explains is what neither a surface nor its reflections could.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nelu3d.core.errors import Action, Refusal
from nelu3d.reconstruction.compute.nuisances import normal_equations, project_onto_nuisances, robust_weights
from nelu3d.reconstruction.observations.neighbourhoods import sample_pixels
from nelu3d.reconstruction.observations.normalised import with_added_variance
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.stereo.ambient_fit import gamma_direction

_SAMPLED_COLOURS = 12_000
_MIN_PIXELS = 200
_MODEL_SIGMA, _SHARE_SIGMA = 0.01, 0.2  # of a colour, and of a pixel's share of stray light
_BANDS = 3  # of rows, since a rolling shutter or a torn image blends only part of a frame
_MAX_BLEND, _MAX_BLEND_LIKE_GAMMA = 0.025, 0.08  # shares of another frame; the solver corrects most of a gamma
_AS_LIKELY = 0.85  # of what the best blend explains, at which a change of gamma is the simpler cause
_MIN_MID_TONES = 0.2  # share of the field's colours, before its gamma can be judged; a wave has a third
_MIN_EXPLAINED = 0.2  # share of the misfit that a fault must explain to be believed
_MIN_UNVERIFIED = 0.5  # the same, if no match has passed the screening
_RESPONSE_REMEDY = (
    "Undo any change to the projector's picture settings or to the camera's gamma, and save the scan as the sweep was "
    "saved (both linear, or both sRGB). Otherwise recalibrate."
)


class BlendedFrame(Refusal):
    """One photograph shows two projected images."""


class _Blend(NamedTuple):
    frame: str
    other: str
    direction: np.ndarray  # (n, k), of the colours for a share of 1
    max_share: float = _MAX_BLEND


def require_same_response(view: View, gamma_change: float, max_gamma_change: float) -> None:
    """Refuse a changed gamma, unless the patterns are black and white: their mid-tones tell only of focus."""
    colours = view.table.middle[:, ::3][view.table.known[:, ::3]]
    mid_tones = np.median((np.abs(colours - 0.5) < 0.25).mean(0))
    if abs(gamma_change) > max_gamma_change and mid_tones > _MIN_MID_TONES:
        raise Refusal(
            f"The patterns' mid-tones are {'darker' if gamma_change > 0 else 'brighter'} than they were in the sweep, "
            "as if the gamma had changed.",
            _RESPONSE_REMEDY,
            Action.calibrate,
        )


def require_sound_frames(view: View, w: np.ndarray, patterns: range, max_gamma_change: float, verified: bool) -> None:
    """Refuse a faulty frame, judging where `w` is not NaN. Unless that match is `verified`, a fault must explain more.

    `patterns` are the numbers of those in the view.
    """
    observations, channels = view.observations, view.observations.colour.shape[2]
    count = max(_SAMPLED_COLOURS // channels, _BANDS * _MIN_PIXELS)
    at = sample_pixels(np.isfinite(w) & ~observations.white_clipped(), count)
    if channels < 3 or len(at[0]) < _MIN_PIXELS:  # depth and stray light leave nothing of two channels
        return
    direct, jacobian, known = view.table.sample(view.lines[at], w[at])
    blends = list(_list_blends(direct, patterns))
    # Flicker and translucency give each channel its own gain and offset, and the solver corrects those.
    each = np.broadcast_to(np.eye(channels, dtype=np.float32), (len(direct), channels, channels))
    directions = [gamma_direction(direct, jacobian), *(blend.direction for blend in blends)]
    tested = np.stack([*directions, observations.colour[at] - direct], -1)
    root = np.sqrt(with_added_variance(observations.precision[at], _MODEL_SIGMA**2) * known[:, None])
    design = np.concatenate([each, each * direct[..., None], tested], -1) * root[..., None]
    free = project_onto_nuisances(
        design, _SHARE_SIGMA * (view.table.mean - direct) * root, 3 * view.binning * jacobian * root
    )

    everywhere = np.arange(len(direct))
    bands = np.array_split(everywhere, _BANDS) if verified and len(direct) >= _BANDS * _MIN_PIXELS else []
    for part in (everywhere, *bands):
        normal = normal_equations(design[part], free[part], robust_weights(design[part], free[part]), 2 * channels)
        amounts = (normal[-1] / normal.diagonal())[:-1]
        explained = amounts * normal[-1, :-1] / normal[-1, -1] * np.r_[1, amounts[1:] > 0]
        best = int(explained.argmax())
        if explained[best] < (_MIN_EXPLAINED if verified else _MIN_UNVERIFIED):
            continue
        blended = best and amounts[best] > blends[best - 1].max_share
        # This estimate of gamma can be twice too large. Where the solver has fitted one, that decides.
        if explained[0] > _AS_LIKELY * explained[best] and (blended or not verified or view.table.phase_stepped):
            require_same_response(view, float(amounts[0]), max_gamma_change)
        if blended:
            raise _blend_refusal(blends[best - 1], float(amounts[best]), verified)


def _blend_refusal(blend: _Blend, share: float, verified: bool) -> Refusal:
    cause = f"The photograph {blend.frame} seems to blend two images: about {min(share, 1):.0%} of it is {blend.other}."
    remedy = "Scan again. If it recurs, let each pattern settle for longer before it is photographed."
    if blend.frame in ("white", "black") or not verified:
        cause, remedy = f"{cause} A change of gamma looks much the same.", f"{remedy} {_RESPONSE_REMEDY}"
    return BlendedFrame(cause, remedy, Action.test_rig)


def _list_blends(direct: np.ndarray, numbers: range) -> Iterator[_Blend]:
    """List the blends of each frame with those that may have been shown just before or after it."""
    names, patterns = [f"pattern_{number:02d}" for number in numbers], len(numbers)
    frames = direct.reshape(len(direct), patterns, -1)
    for index, name in enumerate(names):
        for other in {(index - 1) % patterns, (index + 1) % patterns} - {index}:
            direction = np.zeros_like(frames)
            direction[:, index] = frames[:, other] - frames[:, index]
            yield _Blend(name, names[other], direction.reshape(direct.shape))
    for index in {0, patterns - 1}:
        shown = frames[:, index : index + 1]
        yield _Blend("white", names[index], (frames * (1 - shown)).reshape(direct.shape), _MAX_BLEND_LIKE_GAMMA)
        yield _Blend("black", names[index], ((frames - 1) * shown).reshape(direct.shape), _MAX_BLEND_LIKE_GAMMA)
