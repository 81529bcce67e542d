"""The tools that work with files: comparison with CAD, and export."""

import re
from pathlib import Path

from nelu3d.scanner.inspection.cad import SUFFIXES
from nelu3d.scanner.inspection.export import FORMATS, export
from nelu3d.ui.viewer.colouring import DEVIATION
from nelu3d.ui.viewer.measuring import Tool
from nelu3d.ui.viewer.model import Shown
from nelu3d.ui.widgets.controls import Button, Field, State, Text
from nelu3d.ui.widgets.layout import Element, Row
from nelu3d.ui.widgets.parts import check, choice, fact, figure, labelled, primary, remark, typed_path

from nelu3d.core.errors import Refusal


class Compare(Tool):
    def __init__(self, shown: Shown) -> None:
        super().__init__(shown)
        self._typed = {"cad": ""}

    def _browse(self) -> None:
        start = Path(self._typed["cad"] or Path.home())
        self.shown.shell.browse("CAD model", start, lambda path: self._typed.update(cad=str(path)), SUFFIXES)

    def _compare(self) -> None:
        path = typed_path(self._typed["cad"])
        self.shown.alter("Comparing with CAD", lambda shown, progress: shown.compared(path, progress), DEVIATION)

    def view(self) -> list[Element | None]:
        form: list[Element | None] = [
            labelled("CAD model", Field("cad", self._typed, "STL, OBJ, PLY or GLB")),
            Row([Button("Browse…", self._browse, grow=1), primary("Compare", self._compare, grow=1)], gap=6),
        ]
        if not (self.shown.inspection and (found := self.shown.inspection.deviation)):
            return [*form, remark("The model may lie in any pose. Crop away fixtures first.")]
        return [
            *form,
            check(State.CAUTION, found.misfit, "It is damaged, or not this part.") if found.misfit else None,
            figure(f"RMS deviation from {found.model}", f"{found.rms_mm:.3f} mm"),
            fact("Lowest", f"{found.extremes_mm[0]:+.3f} mm"),
            fact("Highest", f"{found.extremes_mm[1]:+.3f} mm"),
            fact("Lies on the model", f"{found.matched:.1%}"),
            fact("Model's units", found.units),
        ]


class Export(Tool):
    kind = "STL"
    shape = "Measured"

    def __init__(self, shown: Shown) -> None:
        super().__init__(shown)
        self._typed = {"export folder": str(Path.home()), "export name": ""}
        self._named_after: Path | None = None

    def take_up(self) -> None:
        self._written: Path | None = None
        self._in_the_way: Path | None = None
        if self._named_after != self.shown.folder:
            self._named_after = self.shown.folder
            self._typed["export name"] = _UNSAFE.sub("-", self.shown.name).strip(" .")

    def _path(self) -> Path:
        name = self._typed["export name"].strip()
        if not name or _UNSAFE.search(name):
            raise Refusal('Give the file a name, without any of / \\ : * ? " < > |.')
        stem, dot, ending = name.rpartition(".")
        if dot and ending.lower() in FORMATS:
            name, self.kind = stem, ending.upper()
        return Path.home() / typed_path(self._typed["export folder"]) / f"{name}.{self.kind.lower()}"

    def _export(self, replace: bool = False) -> None:
        path, closed = self._path(), self.shape == "Closed"
        force, self._written, self._in_the_way = replace and path == self._in_the_way, None, None
        if path.is_file() and not force:
            self._in_the_way = path
            return
        self.shown.measure(
            f"Writing {path.name}",
            lambda inspection, _: export(inspection.mesh, path, closed, force),
            lambda written: setattr(self, "_written", written),
        )

    def _browse(self) -> None:
        start = Path(self._typed["export folder"])
        self.shown.shell.browse("Export to", start, lambda path: self._typed.update({"export folder": str(path)}))

    def view(self) -> list[Element | None]:
        if not self.shown.folder:
            return [Text("This is only a preview. Export the finished mesh, which will take its place.")]
        units = "In metres, as glTF requires." if self.kind == "GLB" else "In millimetres."
        shape = "A watertight solid, with made-up gaps and back." if self.shape == "Closed" else "Only what was seen."
        folder = Field("export folder", self._typed)
        return [
            Row(choice(map(str.upper, FORMATS), self.kind, lambda kind: setattr(self, "kind", kind)), gap=6),
            Row(choice(("Measured", "Closed"), self.shape, lambda shape: setattr(self, "shape", shape)), gap=6),
            remark(f"{units} {shape}"),
            labelled("Name", Field("export name", self._typed)),
            labelled("Folder", folder),
            Row([Button("Browse…", self._browse, grow=1), primary("Save", self._export, grow=1)], gap=6),
            check(State.GOOD, "Saved", str(self._written)) if self._written else None,
            check(State.CAUTION, f"{self._in_the_way.name} exists already.") if self._in_the_way else None,
            Button("Replace it", lambda: self._export(replace=True)) if self._in_the_way else None,
        ]


_UNSAFE = re.compile(r'[\\/:*?"<>|\x00-\x1f]')
