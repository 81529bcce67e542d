"""The colour field c(x) is kept in light-ray coordinates: on each ray (u, v), the colour is a parabola in w.

It is the sum of the stripes, which an MLP shapes, and of a multiresolution grid that holds whatever they leave.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numba import float32, uint64

from nelu3d.reconstruction.compute.kernels import kernel
from nelu3d.reconstruction.field.stripes import TERMS, Mlp, Stripes
from nelu3d.threads import parallel_for

_BAKED_KNOTS = 5


@dataclass(frozen=True)
class FieldShape:
    columns: int
    rows: int
    channels: int


@dataclass(frozen=True, eq=False)
class Level:
    stride: tuple[int, int]  # texels between its nodes, along u and along v
    features: np.ndarray  # float16 (node rows, node columns, features)
    decoder: np.ndarray  # (features, TERMS * k)

    def add_to(self, coefficients: np.ndarray) -> None:
        nodes = self.features.astype(np.float32) @ self.decoder
        add_nodes(coefficients, nodes, self.stride)


@dataclass(frozen=True, eq=False)
class StripeFamily:
    """A family holds the channels whose stripes run the same way."""

    channels: np.ndarray
    along_u: bool  # or else along v
    stripes: Stripes

    def add_to(self, coefficients: np.ndarray) -> None:
        rows, columns, _, channels = coefficients.shape
        if len(self.channels) == channels and not self.along_u:
            return self.stripes.add_to(coefficients)
        size = (columns, rows) if self.along_u else (rows, columns)
        part = np.zeros((*size, TERMS, len(self.channels)), np.float32)
        self.stripes.add_to(part)
        coefficients[..., self.channels] += part.swapaxes(0, 1) if self.along_u else part
        return None


@dataclass(frozen=True, eq=False)
class ColourField:
    shape: FieldShape
    base: np.ndarray  # (k,), the mean colour of channels that have no stripes
    families: tuple[StripeFamily, ...]
    levels: tuple[Level, ...]  # coarsest first
    open_ended: ClassVar[bool] = True

    def coefficients(self) -> np.ndarray:
        """Return the coefficients of `depth_terms` at every texel: (rows, columns, TERMS, k)."""
        coefficients = np.zeros((self.shape.rows, self.shape.columns, TERMS, self.shape.channels), np.float32)
        if self.base.any():
            coefficients[:, :, 0] = self.base
        for family in self.families:
            family.add_to(coefficients)
        for level in self.levels:
            level.add_to(coefficients)
        return coefficients

    def only(self, channels: slice) -> "ColourField":
        """Return the field of these channels, which bakes sooner than the whole."""
        kept, families = np.arange(self.shape.channels)[channels], []
        for family in self.families:
            if (own := np.isin(family.channels, kept)).any():
                stripes = replace(
                    family.stripes, profile=family.stripes.profile[..., own], mean=family.stripes.mean[own]
                )
                families.append(StripeFamily(family.channels[own] - kept[0], family.along_u, stripes))
        decoders = (level.decoder.reshape(len(level.decoder), TERMS, -1)[..., channels] for level in self.levels)
        levels = tuple(
            replace(level, decoder=decoder.reshape(len(decoder), -1))
            for level, decoder in zip(self.levels, decoders, strict=True)
        )
        return ColourField(replace(self.shape, channels=len(kept)), self.base[channels], tuple(families), levels)

    def bake(self) -> np.ndarray:
        return at_knots(self.coefficients())

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"base": self.base}
        for index, family in enumerate(self.families):
            stripes, mlp = family.stripes, family.stripes.mlp
            parts = {"channels": family.channels, "along_u": np.array([family.along_u]), "profile": stripes.profile}
            parts |= {"mean": stripes.mean, "mlp.hidden": mlp.hidden, "mlp.output": mlp.output}
            arrays |= {f"stripes.{index}.{name}": array for name, array in parts.items()}
        for index, level in enumerate(self.levels):
            parts = {"stride": np.array(level.stride), "features": level.features, "decoder": level.decoder}
            arrays |= {f"levels.{index}.{name}": array for name, array in parts.items()}
        return arrays

    @classmethod
    def from_arrays(cls, shape: FieldShape, arrays: dict[str, np.ndarray]) -> "ColourField":
        def each(kind: str, *names: str) -> list[list[np.ndarray]]:
            count = sum(key.startswith(kind) and key.endswith(names[0]) for key in arrays)
            return [[arrays[f"{kind}.{index}.{name}"] for name in names] for index in range(count)]

        families = [
            StripeFamily(channels, bool(along_u[0]), Stripes(profile, mean, Mlp(*weights)))
            for channels, along_u, profile, mean, *weights in each(
                "stripes", "channels", "along_u", "profile", "mean", "mlp.hidden", "mlp.output"
            )
        ]
        levels = [
            Level(tuple(stride.tolist()), *rest) for stride, *rest in each("levels", "stride", "features", "decoder")
        ]
        return cls(shape, arrays["base"], tuple(families), tuple(levels))


def depth_terms(along: np.ndarray) -> np.ndarray:
    """Evaluate the Legendre polynomials (..., TERMS) at a position that runs from -1 to 1 through the sweep."""
    return np.polynomial.legendre.legvander(along, TERMS - 1).astype(np.float32)


def at_knots(coefficients: np.ndarray) -> np.ndarray:
    """Evaluate the colour at every texel, at even steps through the sweep: (knots, rows, columns, k)."""
    rows, columns, _, channels = coefficients.shape
    values = np.empty((_BAKED_KNOTS, rows, columns, channels), np.float32)
    parallel_for(_at_knots, rows, coefficients, depth_terms(np.linspace(-1, 1, _BAKED_KNOTS)), values)
    return values


def add_nodes(coefficients: np.ndarray, nodes: np.ndarray, stride: tuple[int, int]) -> None:
    """Add the bilinear interpolation of `nodes`, the first of which lies on the first texel."""
    flat = [array.reshape(*array.shape[:2], -1) for array in (nodes, coefficients)]
    parallel_for(_add_nodes, len(coefficients), *flat, *stride)


@kernel
def _at_knots(start: int, stop: int, coefficients: np.ndarray, terms: np.ndarray, values: np.ndarray) -> None:
    for row in range(start, stop):
        for knot in range(len(terms)):
            for column in range(uint64(values.shape[2])):
                for channel in range(uint64(values.shape[3])):
                    total = float32(0)
                    for term in range(TERMS):
                        total += terms[knot, term] * coefficients[row, column, term, channel]
                    values[knot, row, column, channel] = total


@kernel
def _add_nodes(start: int, stop: int, nodes: np.ndarray, target: np.ndarray, across: int, down: int) -> None:
    for row in range(start, stop):
        lower = float32(row % down / down)
        line = nodes[row // down] * (float32(1) - lower) + nodes[min(row // down + 1, len(nodes) - 1)] * lower
        for column in range(target.shape[1]):
            left, right = uint64(column // across), uint64(min(column // across + 1, len(line) - 1))
            share = float32(column % across) / float32(across)
            for n in range(uint64(target.shape[2])):
                target[row, column, n] += line[left, n] + share * (line[right, n] - line[left, n])
