"""Adjusting the poses, intrinsics, board, light's centre and camera's response on corners and light together."""

from dataclasses import replace

import numpy as np

from nelu3d.calibration.camera.adjustment import Adjusted, adjust
from nelu3d.calibration.camera.bundle import PROJECTOR
from nelu3d.calibration.camera.priors import Group
from nelu3d.calibration.light.agreement import Agreement
from nelu3d.calibration.light.beam import Beam
from nelu3d.calibration.light.camera_response import linearise, merge_bands
from nelu3d.calibration.light.centre_search import find_centre
from nelu3d.calibration.light.disturbances import find_hidden_parts, find_moved_stops
from nelu3d.calibration.light.photographs import Photographs
from nelu3d.calibration.light.pictures import Picture
from nelu3d.calibration.light.stops import Stops
from nelu3d.calibration.poses.tracking import Track
from nelu3d.calibration.settings import FitSettings
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.field.calibration import search_binning

_CENTRE_SIGMA = 0.4  # of the angle between the light and the camera
_STEPS, _SETTLED_PX = 5, 1e-3


def adjust_with_light(track: Track, settings: FitSettings, progress: Progress) -> Stops:
    """Only the usual patterns are used, since fine waves repeat too soon for one pose to be matched with another."""
    photographs = Photographs.of(track.stops)
    usual = photographs.count_usual_patterns()
    photographs = merge_bands(replace(photographs, patterns=usual))
    stops = photographs.spread(settings.most_light_stops)
    pictures = _read_pictures(track, photographs, stops, progress)
    steps = iter(progress.track("Finding the light", range(4)))
    next(steps)
    beam = find_centre(track.fit.bundle.of_stops(stops), pictures)
    next(steps)
    fit, agreement = _adjust(_add_centre(track.fit, beam), stops, pictures, beam)
    next(steps)
    if (linearised := linearise(photographs, agreement, fit.bundle)) is not photographs:
        photographs, pictures = linearised, _read_pictures(track, linearised, stops, Progress())
    next(steps)
    fit, agreement = _adjust(fit, stops, pictures, agreement.beam_of(fit.bundle))
    if moved := find_moved_stops(agreement, fit, settings.least_light_shift_px):
        kept = [place for place, stop in enumerate(stops) if stop not in moved]
        if len(kept) > 2:
            stops, pictures = [stops[place] for place in kept], [pictures[place] for place in kept]
            fit, agreement = _adjust(fit, stops, pictures, agreement.beam_of(fit.bundle))
    next(steps, None)
    beam = agreement.beam_of(fit.bundle)
    w_per_mm = max(beam.parallax, 0.02) / fit.bundle.pixel_mm
    hidden, photographs = find_hidden_parts(agreement, fit.bundle), photographs.with_finer()
    return Stops(replace(track, fit=fit), photographs, usual, beam, w_per_mm, hidden, moved, settings)


def _read_pictures(track: Track, photographs: Photographs, stops: list[int], progress: Progress) -> list[Picture]:
    camera = track.fit.bundle.camera
    binning = search_binning(camera.width, camera.height)
    square_px = track.board.square_mm / track.fit.bundle.pixel_mm

    def picture(stop: int) -> Picture:
        return Picture.of(photographs, stop, track.outline_px(stop), square_px, binning)

    return list(progress.track("Reading the light", photographs.each(picture, stops), len(stops)))


def _add_centre(fit: Adjusted, beam: Beam) -> Adjusted:
    """The light's centre joins the unknowns. Along stripes, where little else fixes it, it leans to the camera's."""
    shared, sigma = fit.bundle.shared.copy(), np.array([_CENTRE_SIGMA, _CENTRE_SIGMA, beam.camera[2]])
    shared[PROJECTOR] = beam.centre
    priors = fit.problem.priors.with_mean(PROJECTOR, beam.camera).with_group("light", Group(PROJECTOR, sigma))
    return replace(fit, problem=replace(fit.problem, priors=priors), bundle=replace(fit.bundle, shared=shared))


def _adjust(fit: Adjusted, stops: list[int], pictures: list[Picture], beam: Beam) -> tuple[Adjusted, Agreement]:
    agreement = Agreement.of(stops, pictures, beam, fit.bundle)
    return adjust(replace(fit.problem, light=agreement), fit.bundle, _STEPS, _SETTLED_PX), agreement
