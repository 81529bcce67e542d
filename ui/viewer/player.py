"""Playing a folder of results. Frames are read one at a time, and only the one that is shown is kept."""

import time
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSlider, QWidget

from nelu3d.ui.qt.inputs import button, primary
from nelu3d.ui.qt.labels import RIGHT, text
from nelu3d.ui.qt.layouts import bind, on, row
from nelu3d.ui.viewer.model import Shown

_MIN_FRAME_S = 0.1


class Player:
    def __init__(self, shown: Shown) -> None:
        self._shown = shown
        self.open("", [])

    def open(self, name: str, frames: list[Path]) -> None:
        self._name, self._frames, self._last = name, frames, len(frames) - 1
        self.playing = self._begun = False
        self._wanted, self._loaded, self._loaded_at = 0, -1, 0.0

    def tick(self) -> None:
        """Only the frame that was asked for last is read, however fast the slider moves."""
        if not self._frames or self._shown.worker.jobs or not self._shown.scene.is_drawn:
            return
        if self.playing and self._wanted == self._loaded and time.monotonic() > self._loaded_at + _MIN_FRAME_S:
            self.playing = self._wanted < self._last
            self._wanted += self.playing
        if self._wanted != self._loaded:
            self._loaded, self._loaded_at, frame = self._wanted, time.monotonic(), self._frames[self._wanted]
            self._shown.open(frame, f"{self._name} {frame.name}", self._opened)

    def _opened(self) -> None:
        if not self._begun:  # later frames keep the viewpoint, or nothing would seem to move
            self._shown.look_from()
        self._begun = True

    def toggle(self) -> None:
        self.playing = bool(self._frames) and not self.playing
        if self.playing and self._wanted == self._last:
            self._wanted = 0

    def _seek(self, index: int) -> None:
        self.playing, self._wanted = False, min(max(index, 0), self._last)

    def _step(self, frames: int) -> None:
        self._seek(self._wanted + frames)

    def build(self) -> QWidget:
        slider = bind(QSlider(Qt.Orientation.Horizontal), maximum=lambda: self._last, value=lambda: self._wanted)
        controls = [
            primary(lambda: "Pause" if self.playing else "Play", self.toggle, width=72),
            button("-1", partial(self._step, -1), lambda: self._wanted > 0),
            button("+1", partial(self._step, 1), lambda: self._wanted < self._last),
            on(bind(slider, grow=1), slider.actionTriggered, lambda: self._seek(slider.sliderPosition())),
            text(lambda: f"{self._wanted + 1:,} of {self._last + 1:,}", alignment=RIGHT, wordWrap=False),
        ]
        return row(controls, gap=6, visible=lambda: self._frames)
