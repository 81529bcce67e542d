"""The page of results. Each section owns the block between its two marks, and nothing else is touched."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import psutil

from benchmarks.scoring import Score
from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SCALE_MM = 0.01, 10
_SHADES = 12  # few, which keeps the files small


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def number(value: float) -> str:
    return f"{value:.{3 if value < 1 else 2 if value < 10 else 1}f}"


def cell(score: Score) -> str:
    """The mean error in millimetres, and the coverage unless it is complete."""
    if not score.coverage:
        return "nothing measured"
    text = number(score.mean_mm)
    return text if score.coverage > 0.9995 else f"{text} ({score.coverage:.1%})"


def hardware() -> str:
    name, cpu_info = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    if cpu_info.exists() and (found := re.search(r"model name\s*: (.+)", cpu_info.read_text())):
        name = found[1]
    return f"{name}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GB, {platform.system()}"


@dataclass(frozen=True)
class Page:
    path: Path

    def block(self, name: str) -> re.Match:
        pattern = rf"<!-- begin {name} -->\n(.*?)<!-- end {name} -->"
        if found := re.search(pattern, self.path.read_text("utf-8"), re.DOTALL):
            return found
        raise Refusal(f"{self.path} has no place for {name}. Add <!-- begin {name} --> and <!-- end {name} --> lines.")

    def write(self, name: str, text: str) -> None:
        block = self.block(name)
        with atomic(self.path, force=True) as draft:
            draft.write_text(
                f"{block.string[: block.start(1)]}{text}\n{block.string[block.end(1) :]}", "utf-8", newline="\n"
            )

    def error_maps(self, name: str, scores: list[list[Score]], rows: Sequence[str], columns: Sequence[str]) -> str:
        """Draw them, and return the Markdown that shows them."""
        from matplotlib import colormaps
        from matplotlib.colors import LogNorm
        from matplotlib.figure import Figure

        figure = Figure((1.3 * len(columns) + 1.3, 1.25 * len(rows) + 0.5), 100, layout="constrained")
        grid = figure.subplots(len(rows), len(columns), squeeze=False)
        shades = colormaps["viridis"].resampled(_SHADES).with_extremes(bad=(0, 0, 0, 0))
        for (row, column), axes in np.ndenumerate(grid):
            score = scores[row][column]
            window = tuple(slice(at.min(), at.max() + 1) for at in np.nonzero(score.measurable))
            axes.imshow(score.measurable[window], cmap="Greys", vmin=0, vmax=3, interpolation="nearest")
            errors = score.error_mm[window].clip(*_SCALE_MM)
            image = axes.imshow(errors, cmap=shades, norm=LogNorm(*_SCALE_MM), interpolation="nearest")
            axes.set(xticks=[], yticks=[], frame_on=False, adjustable="datalim")
            axes.set_title("" if row else columns[column].replace(", ", ",\n"), size=8)
            axes.set_ylabel("" if column else rows[row], size=8)
        bar = figure.colorbar(image, ax=grid, shrink=min(3 / len(rows), 0.9), format="%g")
        bar.set_label("Depth error, mm. Grey: left out", size=8)
        return self.picture(name, figure, "Error maps")

    def picture(self, name: str, figure: "Figure", title: str) -> str:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from PIL import Image

        canvas, link = FigureCanvasAgg(figure), f"images/benchmarks/{name}.png"
        canvas.draw()
        with atomic(self.path.parent / link, force=True) as draft:
            picture = Image.fromarray(np.asarray(canvas.buffer_rgba())[..., :3])
            picture.save(draft, optimize=True)
        return f"![{title}]({link})"
