"""Playing a folder of results. Frames are read one at a time, and only the one that is shown is kept."""

import time
from functools import partial
from pathlib import Path

from nelu3d.ui.viewer.model import Shown
from nelu3d.ui.widgets.controls import Button, Slider, Text
from nelu3d.ui.widgets.layout import Element, Row
from nelu3d.ui.widgets.parts import primary

from nelu3d.core.result import Result

_SHORTEST_FRAME_S = 0.1


class Player:
    def __init__(self, shown: Shown, name: str, frames: list[Path]) -> None:
        self._shown, self._name, self._frames = shown, name, frames
        self.playing = self.begun = False
        self._wanted, self._loaded = 0, -1
        self._loaded_at = 0.0

    def tick(self) -> None:
        """Only the frame that was asked for last is read, however fast the slider moves."""
        if self._shown.worker.jobs:
            return
        if self.playing and self._wanted == self._loaded and time.monotonic() > self._loaded_at + _SHORTEST_FRAME_S:
            self.playing = self._wanted < len(self._frames) - 1
            self._wanted += self.playing
        if self._wanted != self._loaded:
            self._loaded, self._loaded_at, frame = self._wanted, time.monotonic(), self._frames[self._wanted]
            self._shown.open(partial(Result.load, frame), f"{self._name} {frame.name}", frame, self._opened)

    def _opened(self) -> None:
        if not self.begun:  # later frames keep the viewpoint, or nothing would seem to move
            self._shown.reset_viewpoint()
        self.begun = True

    def toggle(self) -> None:
        """It plays once through, and never loops: a software renderer keeps memory for every picture that it draws."""
        self.playing = not self.playing
        if self.playing and self._wanted == len(self._frames) - 1:
            self._wanted = 0

    def _seek(self, index: int) -> None:
        self.playing, self._wanted = False, min(max(index, 0), len(self._frames) - 1)

    def _step(self, frames: int) -> None:
        self._seek(self._wanted + frames)

    def view(self) -> Element:
        last = len(self._frames) - 1
        controls = [
            primary("Pause" if self.playing else "Play", self.toggle, width=72),
            Button("-1", partial(self._step, -1), enabled=self._wanted > 0, width=40),
            Button("+1", partial(self._step, 1), enabled=self._wanted < last, width=40),
            Slider("frames", self._wanted / max(last, 1), lambda share: self._seek(round(share * last)), grow=1),
            Text(f"{self._wanted + 1:,} of {last + 1:,}", align=1, width=40 + 18 * len(f"{last + 1:,}")),
        ]
        return Row(controls, gap=6, height=34)
