"""A camera ray is a straight line in light-ray coordinates. `LightRays.lines` gives its (u0, v0, du, dv)."""

from typing import Any

from nelu3d.reconstruction.compute.threads import portable


@portable
def texel_at(line: Any, w: Any) -> tuple[Any, Any]:
    """(u, v) at w. `line` is four numbers, or four arrays or tensors along its first axis."""
    return line[0] + w * line[2], line[1] + w * line[3]
