"""Learning the field on light-ray coordinates: validate on stops that are left out, then train on all of them."""

from dataclasses import dataclass

import numpy as np

from nelu3d.calibration.field.gathering import gather
from nelu3d.calibration.field.layout import lay_out
from nelu3d.calibration.field.training import train_on_all, train_with_validation
from nelu3d.calibration.field.validation import Validation, validate
from nelu3d.calibration.field.volume import margin_of
from nelu3d.calibration.light.disturbances import require_still_projector
from nelu3d.calibration.light.stops import Stops
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.field.calibration import Field, bake_table
from nelu3d.reconstruction.field.light_rays import LightRays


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
    return Learnt(
        trained.field, trained.known, light_rays, validation, gathered.left_out, float(np.std(gathered.gains))
    )
