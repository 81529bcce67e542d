"""The choice of whether to measure past the swept volume, which every page that reconstructs shares."""

from nelu3d.ui.widgets.layout import Element, Row
from nelu3d.ui.widgets.parts import choice

_NAMES = {False: "In the volume", True: "Extrapolate"}


class Reach:
    extrapolate = False

    def view(self) -> Element:
        def choose(name: str) -> None:
            self.extrapolate = name == _NAMES[True]

        return Row(choice(_NAMES.values(), _NAMES[self.extrapolate], choose), gap=6)
