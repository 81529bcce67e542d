"""Colours and type. The style sheet names each colour in capitals, after a dollar sign."""

from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from string import Template

from PySide6.QtGui import QColor, QFontDatabase, QPalette
from PySide6.QtWidgets import QApplication

BACKDROP, PANEL, RAISED, CHOSEN, ACCENT = "#13161b", "#1e222a", "#2f3541", "#243e68", "#2a74e8"
INK, MUTED, FAINT = "#e9ecf1", "#9ca5b4", "#626a78"
GOOD, CAUTION, BAD = "#48c380", "#f0b84c", "#f87167"


class State(StrEnum):
    """Each has a sign as well as a colour, for those who cannot tell the colours apart."""

    WAITING = ""
    GOOD = "✓"
    CAUTION = "!"
    BAD = "✕"

    @classmethod
    def of(cls, ok: object, otherwise: "State | None" = None) -> "State":
        return cls.GOOD if ok else otherwise or cls.WAITING


def apply_theme(app: QApplication) -> None:
    """The type is Open3D's Roboto. Qt takes the letters that it lacks from the system's fonts."""
    if (spec := find_spec("open3d")) and spec.origin:
        for weight in ("Medium", "Bold"):
            QFontDatabase.addApplicationFont(str(Path(spec.origin).parent / "resources" / f"Roboto-{weight}.ttf"))
    palette = QPalette(QColor(RAISED), QColor(PANEL))
    palette.setColor(QPalette.ColorRole.Base, BACKDROP)
    palette.setColor(QPalette.ColorRole.Highlight, ACCENT)
    palette.setColor(QPalette.ColorRole.PlaceholderText, FAINT)
    app.setStyle("Fusion")
    app.setPalette(palette)
    app.setStyleSheet(Template(Path(__file__).with_name("style.qss").read_text("utf-8")).substitute(globals()))
