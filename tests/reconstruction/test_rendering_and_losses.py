import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from nelu3d.reconstruction.sdf import losses
from nelu3d.reconstruction.sdf.volume_rendering import bounded_ambient, composite, section_weights


def row(*values):
    return torch.tensor([values], dtype=torch.float32)


@given(st.lists(st.floats(-1e4, 1e4), min_size=4, max_size=4), st.floats(0, 10))
def test_ambient_light_never_exceeds_the_flash(logits, white):
    under_flash, under_patterns = bounded_ambient(row(*logits).T, row(white))
    assert 0 <= under_patterns.min() <= under_patterns.max() <= under_flash <= row(white)
    images = torch.full((3, 1), 0.5), torch.full((3, 1), 0.4), row(white) - under_flash, under_patterns
    assert losses.image_loss(*images, torch.ones(3, 1)).isfinite()


@pytest.mark.parametrize("surface", [3.0, 4.37])
@pytest.mark.parametrize("slant", [1.0, 0.3])
def test_a_ray_shows_the_colour_at_the_zero_of_the_sdf_whatever_its_slant(surface, slant):
    ends = torch.linspace(0, 8, 401)[:, None]
    weights = section_weights((surface - ends) * slant, 30)
    assert weights.sum() == pytest.approx(1, abs=1e-3)
    assert composite(weights, ((ends[1:] + ends[:-1]) / 2)[:, None]).item() == pytest.approx(surface, abs=5e-3)


def test_a_surface_hides_the_one_behind_it_and_a_miss_shows_nothing():
    ends = torch.linspace(0, 8, 401)[:, None]
    two_slabs = torch.minimum((ends - 2).abs(), (ends - 6).abs()) - 0.5
    weights = section_weights(torch.cat([two_slabs, two_slabs + 1], 1), 40)
    assert weights[:200, 0].sum() > 0.999
    assert weights[:, 1].sum() < 1e-3


def test_image_losses_are_l1_plus_ten_l2_and_skip_what_has_no_weight():
    images = row(0.5, 0.9), row(0.3, 0.0), row(0.8, 0.8), row(0.1, 0.1), row(1, 0)
    pattern, lookup = (0.2 + 10 * 0.2**2) / 2, (0.25 + 10 * 0.25**2) / 2
    assert losses.pattern_loss(*images) == pytest.approx(pattern, rel=1e-4)
    assert losses.lookup_loss(*images) == pytest.approx(lookup, rel=1e-4)
    assert losses.image_loss(*images) == pytest.approx(0.9 * pattern + 0.1 * lookup, rel=1e-4)


def test_only_the_lookup_loss_is_blind_to_albedo():
    bright, dark = ((row(0.5), row(0.3) * albedo, row(0.8) * albedo, row(0.1) * albedo, row(1)) for albedo in (1, 0.1))
    assert losses.lookup_loss(*dark) == pytest.approx(losses.lookup_loss(*bright).item(), rel=1e-3)
    assert losses.pattern_loss(*dark) < losses.pattern_loss(*bright) / 10


def test_shape_losses_have_the_papers_forms_and_weights():
    opacity, on_object = row(0.8, 0.3)[0], row(1, 0)[0]
    gradients, distances = torch.tensor([[0.6, 0.8, 0], [0, 0, 3]]), row(0, -2)
    mask, eikonal, sparsity = -(math.log(0.8) + math.log(0.7)) / 2, 2, (1 + math.exp(-2)) / 2
    assert losses.mask_loss(opacity, on_object) == pytest.approx(mask)
    assert losses.eikonal_loss(gradients) == pytest.approx(eikonal)
    assert losses.sparsity_loss(distances) == pytest.approx(sparsity)
    total = losses.shape_loss(opacity, on_object, gradients, distances)
    assert total == pytest.approx(0.1 * mask + 0.1 * eikonal + 0.01 * sparsity)


def test_the_mask_loss_passes_a_nan_on_without_raising():
    assert losses.mask_loss(row(0.5, math.nan)[0], row(1, 1)[0]).isnan()
