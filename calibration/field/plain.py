"""Learning the field on plain coordinates, for light that does not spread from one point."""

import numpy as np
import torch
from nelu3d.calibration.field.gathering import held_out, slices_of
from nelu3d.calibration.field.layout import lay_out
from nelu3d.calibration.field.learnt import Learnt
from nelu3d.calibration.field.stops import Stops
from nelu3d.calibration.field.training import freeze, seeded
from nelu3d.reconstruction.compute.adam import Adam
from nelu3d.reconstruction.field.plain_field import PlainField, PlainShape

from nelu3d.core.progress import Progress

_W_PER_KNOT = 1.5
_MOST_VALUES = 80_000_000  # in the baked table
_STEPS, _BATCH, _RATE = 1000, 16_384, 0.01


def learn_plainly(stops: Stops, w_per_mm: float, device: torch.device, progress: Progress) -> Learnt:
    knots = int(np.ptp(stops.centres_mm[:, 2]) * w_per_mm / _W_PER_KNOT) + 2
    channels = len(stops.first.patterns) * np.atleast_3d(stops.first.white).shape[2]
    along_the_stage = np.append(-stops.axis[:2] / stops.axis[2], 0)
    layout = lay_out(stops, along_the_stage, w_per_mm, _MOST_VALUES // (knots * channels))
    unseen = held_out(len(stops))
    # Stops closer together than the knots add little, and memory must not grow with them.
    spaced = np.unique(np.linspace(0, len(stops) - 1, 2 * knots).round().astype(int)).tolist()
    used = [index for index in spaced if index not in unseen]
    colours = torch.empty(len(used), layout.rows * layout.columns, channels, dtype=torch.float16)
    weights, alongs = torch.empty(colours.shape[:2], dtype=torch.float16), torch.empty(len(used))
    for row, part in zip(
        progress.track("Reading the sweep", range(len(used))), slices_of(stops, layout, used), strict=True
    ):
        colours[row], alongs[row] = torch.from_numpy(part.colour), part.along
        weights[row] = torch.from_numpy(part.weight / max(part.weight.max(), 1))

    with seeded():
        field = PlainField(PlainShape(layout.columns, layout.rows, channels, knots))
    field.to(device)
    optimiser, generator = Adam([(field.parameters(), _RATE)], _STEPS, warm_up=50), torch.Generator().manual_seed(0)
    for _ in progress.track("Training the colour field", range(_STEPS)):
        stop, texel = (torch.randint(size, (_BATCH,), generator=generator) for size in weights.shape)
        error = field(texel.to(device), alongs[stop].to(device)) - colours[stop, texel].to(device)
        (weights[stop, texel, None].to(device) * error**2).mean().backward()
        optimiser.step()
    known = ((weights > 0).sum(0) > len(used) / 4).numpy().reshape(layout.rows, layout.columns)
    return Learnt(freeze(field), known, layout.light_rays(stops), sorted(unseen), {})
