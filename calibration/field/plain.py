"""Learning the field on plain coordinates, for light that does not spread from one point."""

from dataclasses import replace

import numpy as np
import torch

from nelu3d.calibration.field.gathering import choose_held_out, resample_stops
from nelu3d.calibration.field.layout import lay_out
from nelu3d.calibration.field.training import Learnt
from nelu3d.calibration.field.validation import validate
from nelu3d.calibration.light.stops import Stops
from nelu3d.calibration.poses.tracking import Track
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.compute.adam import Adam
from nelu3d.reconstruction.compute.devices import on_device
from nelu3d.reconstruction.field.calibration import bake_table
from nelu3d.reconstruction.field.plain_field import PlainField, PlainShape

_W_PER_KNOT = 1.5
_MAX_VALUES = 80_000_000  # in the baked table
_STEPS, _BATCH, _RATE = 1000, 16_384, 0.01


def assume_light_along_stage(stops: Stops, by_corners: Track) -> Stops:
    """Assume no centre of the light: take the poses from the corners alone, and let the rays follow the stage."""
    travel = np.diff(by_corners.fit.bundle.centres_mm[[0, len(by_corners.stops) - 1]], axis=0)[0] @ stops.beam.axes
    beam = replace(stops.beam, centre=np.append(-travel[:2] / travel[2], 0))
    return replace(stops, track=by_corners, beam=beam, hidden={}, moved=set())


def learn_plain_field(stops: Stops, device_name: str, progress: Progress) -> Learnt:
    knots, channels = int(np.ptp(stops.depth_range) * stops.w_per_mm / _W_PER_KNOT) + 2, stops.photographs.channels
    layout = lay_out(stops, _MAX_VALUES // (knots * channels))
    ordered = stops.near_to_far
    unseen = choose_held_out(ordered)
    # Stops closer together than the knots add little, and memory must not grow with them.
    spaced = np.unique(np.linspace(0, len(ordered) - 1, 2 * knots).round().astype(int))
    used = [ordered[place] for place in spaced if ordered[place] not in unseen]
    colours = torch.empty(len(used), layout.rows * layout.columns, channels, dtype=torch.float16)
    weights, alongs = torch.empty(colours.shape[:2], dtype=torch.float16), torch.empty(colours.shape[:2])
    for row, part in enumerate(progress.track("Reading the sweep", resample_stops(stops, layout, used), len(used))):
        colours[row], alongs[row] = torch.from_numpy(part.colour).flatten(0, 1), torch.from_numpy(part.along).flatten()
        weights[row] = torch.from_numpy(part.weight / max(part.weight.max(), 1)).flatten()

    def trained(device: torch.device) -> PlainField:
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            field = PlainField(PlainShape(layout.columns, layout.rows, channels, knots)).to(device)
        optimiser, chance = Adam([(field.parameters(), _RATE)], _STEPS, warm_up=50), torch.Generator().manual_seed(0)
        for _ in progress.track("Training the colour field", range(_STEPS)):
            stop, texel = (torch.randint(size, (_BATCH,), generator=chance) for size in weights.shape)
            error = field(texel.to(device), alongs[stop, texel].to(device)) - colours[stop, texel].to(device)
            (weights[stop, texel, None].to(device) * error**2).mean().backward()
            optimiser.step()
        return field.requires_grad_(False).cpu()

    field = on_device(device_name, trained, _STEPS, _BATCH)
    known = ((weights > 0).sum(0) > len(used) / 4).numpy().reshape(layout.rows, layout.columns)
    field.grid.table.copy_(field.grid.table.half())  # as it will be stored
    light_rays = layout.light_rays(stops)
    return Learnt(field, known, light_rays, validate(stops, unseen, bake_table(field, known, light_rays), progress), {})
