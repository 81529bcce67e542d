"""The tool that writes a mesh for other programs."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from nelu3d.core.files import safe_name
from nelu3d.core.mesh_files import EXPORT_FILE
from nelu3d.scanner.setup.typed_numbers import parse_mm
from nelu3d.ui.qt.inputs import field, menu_choice, options, primary
from nelu3d.ui.qt.labels import check, remark, text
from nelu3d.ui.qt.layouts import Children, row
from nelu3d.ui.qt.theme import State
from nelu3d.ui.viewer.measuring import Tool

if TYPE_CHECKING:
    from nelu3d.metrology.exporting.export import Exported

_LENGTHS = {"tolerance_mm": "tolerance", "remove_islands_mm": "width of islands", "fill_holes_mm": "width of holes"}
_MADE_UP = "Blend what is made up", "Mark what is made up"


class Export(Tool):
    def _ask(self) -> None:
        typed = {key: self.typed.get(key, "").strip() for key in _LENGTHS}
        lengths_mm = {key: parse_mm(words, _LENGTHS[key]) for key, words in typed.items() if words}
        name = f"{safe_name(self.shown.name)}.{self.typed['kind'].lower()}"
        self.browse("Export the mesh", partial(self._export, lengths_mm), EXPORT_FILE.suffixes, name)

    def _export(self, lengths_mm: dict, path: Path) -> None:
        """The dialog has asked about the mesh's own file only, so a texture's files are replaced only with it."""
        from nelu3d.metrology.exporting.export import ExportOptions

        chosen = ExportOptions(
            closed=self.typed["shape"] == "Closed",
            mark_made_up=self.typed["made_up"] == _MADE_UP[1],
            units="mm" if path.suffix.lower() == ".glb" else self.scene.units,
            **lengths_mm,
        )
        self.found, write = None, partial(self.shown.surface.write, path, chosen, force=path.exists())
        self.shown.measure(f"Writing {path.name}", lambda *_: write(), partial(setattr, self, "found"))

    def _describe_units(self) -> str:
        if self.typed["kind"] == "GLB":
            return "In metres, as glTF requires."
        return "In millimetres." if self.scene.units == "mm" else "In inches."

    def controls(self) -> Children:
        if self.shown.preview:
            return [text("This is only a preview. Export the finished mesh, which will take its place.")]
        tidying = [
            field("Islands up to, mm", self.typed, "remove_islands_mm", "remove none", grow=1),
            field("Holes up to, mm", self.typed, "fill_holes_mm", "fill none", grow=1),
        ]
        return [
            *super().controls(),
            options(("STL", "PLY", "OBJ", "GLB", "3MF"), self.typed, "kind", across=3),
            options(("Measured", "Closed"), self.typed, "shape"),
            remark("Measured is only what was seen. Closed is a watertight solid, whose gaps are filled by guessing."),
            field("Simplify to within, mm", self.typed, "tolerance_mm", "keep every triangle"),
            row(tidying, gap=6),
            menu_choice(_MADE_UP, self.typed, "made_up"),
        ]

    def footer(self) -> Children:
        return [] if self.shown.preview else [remark(self._describe_units), primary("Save as…", self._ask)]

    def report(self, found: Exported) -> Children:
        return [check(State.GOOD, "Saved", str(found.path)), *self.figures(found.facts, headline=False)]
