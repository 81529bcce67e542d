"""The guide's two drawings: the rig from above, and the chart of errors."""

from dataclasses import dataclass

from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.layout import Element
from nelu3d.ui.widgets.painter import Box, Painter
from nelu3d.ui.widgets.theme import Type


@dataclass(frozen=True)
class RigSketch(Element):
    def draw(self, painter: Painter, box: Box) -> None:
        unit = min(box.width / 100, box.height / 64)
        sheet = box.centred(100 * unit, 64 * unit)

        def at(x: float, y: float, width: float, height: float) -> Box:
            return Box(sheet.x + x * unit, sheet.y + y * unit, width * unit, height * unit)

        def label(x: float, y: float, text: str, colour: theme.Colour = theme.INK) -> None:
            painter.write(at(x, y, 0, 0).centred(200, 24), text, Type.BODY, colour, align=0.5)

        def beam(lens: tuple[float, float], ends: list[tuple[float, float]], colour: theme.Colour) -> None:
            painter.stroke(sheet, tuple((x / 100, y / 64) for x, y in (ends[0], lens, ends[1])), colour)

        painter.fill(at(58, 8, 24, 32), theme.CHOSEN, 4)
        painter.fill(at(52, 21.5, 45, 5), theme.FAINT, 3)
        beam((19, 24), [(72, 9), (72, 39)], theme.mixed(theme.PANEL, theme.MUTED, 0.6))
        beam((22, 50), [(72, 9), (72, 39)], theme.mixed(theme.PANEL, theme.CAUTION, 0.7))
        painter.fill(at(73, 20, 5, 8), theme.MUTED, 3)
        painter.fill(at(72, 7, 1.2, 34), theme.INK)
        for body, lens, colour in [
            ((5, 20, 10, 8), (14, 22, 5, 4), theme.MUTED),
            ((4, 45, 15, 10), (18, 48, 4, 4), theme.CAUTION),
        ]:
            painter.fill(at(*lens), theme.mixed(colour, theme.PANEL, 0.35), 3)
            painter.fill(at(*body), colour, 6)
        label(10, 17, "Camera")
        label(11.5, 58, "Projector")
        label(72.5, 4, "Board")
        label(90, 29.5, "Stage")
        label(58, 43.5, "Near", theme.MUTED)
        label(70, 43.5, "Volume")
        label(82, 43.5, "Far", theme.MUTED)


@dataclass(frozen=True)
class ErrorChart(Element):
    stops: tuple[tuple[float, float], ...]  # depth and error, in millimetres
    depths_mm: tuple[float, float]  # of the volume

    def draw(self, painter: Painter, box: Box) -> None:
        from matplotlib.ticker import MaxNLocator

        across = MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(*self.depths_mm)
        up = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(
            0, 1.2 * max([0.001, *(error_mm for _, error_mm in self.stops)])
        )
        plot = Box(box.x + 52, box.y + 8, box.width - 72, box.height - 56)

        def place(depth_mm: float, error_mm: float) -> Box:
            x = plot.x + plot.width * (depth_mm - across[0]) / (across[-1] - across[0])
            return Box(x, plot.y + plot.height * (1 - error_mm / up[-1]), 0, 0)

        for error_mm in up:
            y = place(across[0], error_mm).y
            painter.fill(Box(plot.x, y, plot.width, 1), theme.RAISED if error_mm else theme.FAINT)
            painter.write(Box(box.x, y - 10, 44, 20), f"{error_mm:g}", Type.SMALL, theme.MUTED, align=1)
        for depth_mm in across:
            x, y, *_ = place(depth_mm, 0)
            painter.write(Box(x - 30, y + 4, 60, 20), f"{depth_mm:g}", Type.SMALL, theme.MUTED, align=0.5)
        caption = Box(plot.x, box.y + box.height - 22, plot.width, 20)
        painter.write(caption, "Depth from the camera, mm", Type.SMALL, theme.MUTED, align=0.5)
        for stop in self.stops:
            painter.fill(place(*stop).centred(12, 12), theme.GOOD, 6)
