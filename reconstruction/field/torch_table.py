"""The baked colour field is kept on a GPU here, and read there as `ColourTable.sample` reads it on the CPU."""

import torch
from torch import Tensor

from nelu3d.reconstruction.field.colour_table import ColourTable
from nelu3d.reconstruction.field.light_rays import texel_at


class TorchTable:
    def __init__(self, table: ColourTable, device: torch.device) -> None:
        self._values = torch.from_numpy(table.values).to(device).permute(3, 0, 1, 2)[None]
        self._known, self._w_range = torch.from_numpy(table.known).to(device), table.light_rays.w_range

    def sample(self, lines: Tensor, w: Tensor) -> Tensor:
        """Return the colours (samples, k, n) at w (samples, n) on the lines (4, n). Unknown light is 0."""
        (rows, columns), (near, far), (u, v) = self._known.shape, self._w_range, texel_at(lines, w)
        known = (u >= 0) & (u < columns - 1) & (v >= 0) & (v < rows - 1)
        known &= self._known[(v + 0.5).long().clamp(0, rows - 1), (u + 0.5).long().clamp(0, columns - 1)]
        places = 2 * torch.stack([u / (columns - 1), v / (rows - 1), (w - near) / (far - near)], -1) - 1
        colours = torch.nn.functional.grid_sample(self._values, places[None, None], "bilinear", "border", True)
        return (colours[0, :, 0] * known).transpose(0, 1)
