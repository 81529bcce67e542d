"""Rays across a depth map, against closed forms."""

import numpy as np
import pytest

from nelu3d.geometry.vectors import unit
from nelu3d.reconstruction.image_formation.depth_map import estimate_normals
from nelu3d.reconstruction.image_formation.microfacets import glossy_shading
from nelu3d.reconstruction.image_formation.transport import DepthMap, Gloss, gather

SIDE, PIXEL_ANGLE = 121, 1e-4
Y, X = np.mgrid[:SIDE, :SIDE].astype(np.float32) - SIDE // 2
RAYS = np.dstack([X * PIXEL_ANGLE, Y * PIXEL_ANGLE, np.ones_like(X)])


def gathered(depth_px, at, radiance=1.0, gloss=None):
    depth_mm = np.float32(1000 + 1000 * PIXEL_ANGLE * depth_px)
    surface = DepthMap(1 / depth_mm, RAYS, estimate_normals(depth_mm, RAYS, PIXEL_ANGLE), -unit(RAYS), PIXEL_ANGLE)
    light, wanted = np.full((3, SIDE, SIDE, 1), np.atleast_3d(radiance), np.float32), np.zeros((SIDE, SIDE), bool)
    wanted[at] = True
    found = gather(surface, light, light, gloss or Gloss(1, 0), gloss is not None, wanted, 4000)
    return found.of_matte[at][0], found.unseen[at]


@pytest.mark.parametrize("slope", [0, 0.5, 1])
def test_a_groove_fills_its_share_of_the_sky(slope):
    opening = np.pi - 2 * np.arctan(slope)
    assert gathered(-slope * np.abs(Y), (63, 60))[0] == pytest.approx((1 + np.cos(opening)) / 2, abs=0.035)


def test_a_rib_hides_what_lies_beyond_it():
    wall, ribbed = np.minimum(2 * (Y + 20), 0), np.minimum(2 * (Y + 20), 0) - 25 * (np.abs(Y) < 3)
    (open_light, open_unseen), (light, unseen) = (gathered(depth, (66, 60), Y < -20) for depth in (wall, ribbed))
    assert light < 0.2 * open_light
    assert unseen > 0.2 > 10 * open_unseen


def test_a_polished_groove_shows_its_other_side():
    assert gathered(-np.abs(Y), (70, 60), np.abs(Y + 10) < 4, Gloss(0.02, 0.1))[0] == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize("roughness", [0.1, 0.3])
def test_microfacets_reflect_nearly_all_the_light_and_no_more(roughness):
    cosines = (np.arange(20_000) + 0.5) / 20_000
    assert 0.85 < 2 * glossy_shading(cosines, 1.0, cosines, roughness).mean() <= 1
