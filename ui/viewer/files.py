"""The tools that work with files: comparison with CAD, and export."""

from pathlib import Path

from nelu3d.ui.qt.binding import Children
from nelu3d.ui.qt.parts import check, choice, fact, figure, primary, remark, text
from nelu3d.ui.qt.theme import State
from nelu3d.ui.viewer.colouring import DEVIATION
from nelu3d.ui.viewer.measuring import Tool

from nelu3d.core.files import safe_name
from nelu3d.core.mesh_files import MESH_FILE


class Compare(Tool):
    def _compare(self, path: Path) -> None:
        self.shown.alter("Comparing with CAD", lambda shown, progress: shown.compared(path, progress), DEVIATION)

    def controls(self) -> Children:
        from nelu3d.scanner.inspection.cad import SUFFIXES

        yield primary("Compare with CAD…", lambda: self.shown.shell.browse("CAD model", self._compare, SUFFIXES))
        if not (self.shown.inspection and (found := self.shown.inspection.deviation)):
            yield remark("The model may lie in any pose. Crop away fixtures first.")
            return
        yield check(State.CAUTION, found.misfit, "It is damaged, or not this part.") if found.misfit else None
        yield figure(f"RMS deviation from {found.model}", f"{found.rms_mm:.3f} mm")
        yield fact("Lowest", f"{found.extremes_mm[0]:+.3f} mm")
        yield fact("Highest", f"{found.extremes_mm[1]:+.3f} mm")
        yield fact("Lies on the model", f"{found.matched:.1%}")
        yield fact("Model's units", found.units)


class Export(Tool):
    _kind, _shape = "STL", "Measured"

    def take_up(self) -> None:
        self._written = ""

    def _ask(self) -> None:
        name = f"{safe_name(self.shown.name)}.{self._kind.lower()}"
        self.shown.shell.browse("Export the mesh", self._export, MESH_FILE.suffixes, name)

    def _export(self, path: Path) -> None:
        from nelu3d.scanner.inspection.export import export

        closed, self._written = self._shape == "Closed", ""
        self.shown.measure(
            f"Writing {path.name}",
            lambda inspection, _: export(inspection.mesh, path, closed, force=True),
            lambda _: setattr(self, "_written", str(path)),
        )

    def _explanation(self) -> str:
        units = "In metres, as glTF requires." if self._kind == "GLB" else "In millimetres."
        return units + (
            " A watertight solid, with made-up gaps." if self._shape == "Closed" else " Only what was seen."
        )

    def controls(self) -> Children:
        if self.shown.preview:
            return [text("This is only a preview. Export the finished mesh, which will take its place.")]
        return [
            choice(
                [suffix[1:].upper() for suffix in MESH_FILE.suffixes],
                lambda: self._kind,
                lambda kind: setattr(self, "_kind", kind),
            ),
            choice(("Measured", "Closed"), lambda: self._shape, lambda shape: setattr(self, "_shape", shape)),
            remark(self._explanation),
            primary("Save as…", self._ask),
            check(State.GOOD, "Saved", lambda: self._written, visible=lambda: self._written),
        ]
