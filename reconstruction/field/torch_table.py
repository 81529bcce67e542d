"""The baked colour field is kept on a GPU here, and read there as `ColourTable.sample` reads it on the CPU."""

import torch
from torch import Tensor

from nelu3d.reconstruction.field.colour_table import ColourTable
from nelu3d.reconstruction.field.light_rays import texel_at


class TorchTable:
    def __init__(self, table: ColourTable, device: torch.device) -> None:
        self._values, self._known = (torch.from_numpy(part).to(device) for part in (table.values, table.known))
        self._knot_from_w = tuple(map(float, table.knot_from_w))
        self._corners = torch.stack(torch.meshgrid([torch.arange(2, device=device)] * 3, indexing="ij"))[..., None]

    def sample(self, lines: Tensor, w: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the colour (n, k) at w (n,) on the lines (4, n), its slope along the ray, and where it is known."""
        (knots, rows, columns, _), (scale, offset), (u, v) = self._values.shape, self._knot_from_w, texel_at(lines, w)
        inside, free = (u >= 0) & (u < columns - 1) & (v >= 0) & (v < rows - 1), w * scale + offset
        places = torch.stack([free.clamp(0, knots - 1.001), v, u]).where(inside, 0)
        known, lowest = inside & self._known[(places[1:] + 0.5).long().unbind()], places.long()
        colour = self._values[(lowest[:, None, None, None] + self._corners).unbind()] * known[:, None]
        slope, rates = torch.zeros_like(colour), torch.stack([scale * (places[0] == free), lines[3], lines[2]])
        for share, rate in zip((places - lowest)[..., None], rates[..., None], strict=True):
            slope = slope[0].lerp(slope[1], share) + rate * (colour[1] - colour[0])
            colour = colour[0].lerp(colour[1], share)
        return colour, slope, known
