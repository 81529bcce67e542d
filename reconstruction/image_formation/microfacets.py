"""Glossy reflection follows the GGX distribution of microfacets, with Smith's masking and Schlick's Fresnel term.

Directions point away from the surface. In kernels a vector is a tuple of three numbers.
"""

from typing import Any

import numpy as np
from numba import float32

from nelu3d.reconstruction.compute.kernels import inlined, portable

_ONE, _TWO, _TURN = float32(1), float32(2), float32(2 * np.pi)


@portable
def glossy_shading(cos_in: Any, cos_out: Any, between: Any, roughness: float) -> Any:
    """Return what a perfect reflector shows, on the scale on which a white matte surface shows `cos_in`.

    The cosines are to the normal, and must be positive. `between` is that of the two directions.
    """
    squared = roughness * roughness
    spread = np.minimum((cos_in + cos_out) ** 2 / (float32(2.001) + _TWO * between), _ONE) * (squared - _ONE) + _ONE
    masked = squared * smith_masking(cos_in, squared) * smith_masking(cos_out, squared)
    return masked / (float32(4) * cos_out * spread * spread)


@portable
def smith_masking(cosine: Any, squared_roughness: float) -> Any:
    return _TWO * cosine / (cosine + np.sqrt(squared_roughness + (_ONE - squared_roughness) * cosine * cosine))


@portable
def fresnel(between: Any, head_on: float) -> Any:
    """Return the share that a microfacet reflects from one direction into another."""
    return head_on + (_ONE - head_on) * (_ONE - np.sqrt(np.abs(_ONE + between) / _TWO)) ** 5


@inlined
def dot3(a: tuple, b: tuple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def mix3(a: tuple, of_a: float, b: tuple, of_b: float) -> tuple:
    return a[0] * of_a + b[0] * of_b, a[1] * of_a + b[1] * of_b, a[2] * of_a + b[2] * of_b


@inlined
def unit3(a: tuple) -> tuple:
    scale = _ONE / np.sqrt(dot3(a, a) + float32(1e-20))
    return a[0] * scale, a[1] * scale, a[2] * scale


@inlined
def sample_direction(normal: tuple, towards: tuple, roughness: float, turn: float, height: float) -> tuple:
    """Draw a direction from which light is reflected `towards` the eye, given two numbers between 0 and 1.

    A roughness of 0 means matte. Otherwise it is mirrored in one of the microfacets that the eye can see.
    """
    # Stretched by the roughness, the microfacets form a hemisphere, which a point on a spherical cap samples.
    eye = unit3(mix3(towards, roughness, normal, (_ONE - roughness) * dot3(normal, towards)))
    first = unit3((normal[2], float32(0), -normal[0]))
    second = normal[1] * first[2], normal[2] * first[0] - normal[0] * first[2], -normal[1] * first[0]
    up = _ONE - height * (_ONE + dot3(eye, normal))
    out = np.sqrt(max(_ONE - up * up, float32(0)))
    around = mix3(first, np.cos(_TURN * turn), second, np.sin(_TURN * turn))
    facet = mix3(mix3(around, out, normal, up), _ONE, eye, _ONE)
    if not roughness:
        return unit3(facet)
    facet = unit3(mix3(facet, roughness, normal, (_ONE - roughness) * dot3(facet, normal)))
    return mix3(facet, _TWO * dot3(facet, towards), towards, -_ONE)
