import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from nelu3d.ui.viewer.viewpoint import Viewpoint
from nelu3d.ui.widgets.controls import Button
from nelu3d.ui.widgets.jobs import Job
from nelu3d.ui.widgets.layout import Column, Scroll
from nelu3d.ui.widgets.painter import Box, Painter, text_width, wrapped
from nelu3d.ui.widgets.theme import Type
from nelu3d.ui.window.connection import Hands

from nelu3d.core.errors import Cancelled


def test_a_long_path_wraps_without_losing_a_letter():
    text = "Cannot write C:\\" + "Łódź\\" * 40 + "part.stl now."
    lines = wrapped(text, Type.BODY, 200, 60)
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")
    assert max(text_width(line, Type.BODY) for line in lines) <= 200
    assert wrapped(text * 1000, Type.BODY, 200, 2)[-1].endswith("…")


@pytest.mark.parametrize(("offset", "reachable"), [(0, ["0", "1"]), (10_000, ["8", "9"])])
def test_a_button_scrolled_out_of_sight_cannot_be_clicked(offset, reachable):
    painter = Painter((400, 400), 2, {"list": offset}, None)
    Scroll("list", Column([Button(str(n), print) for n in range(10)])).place(painter, Box(0, 50, 200, 80))
    assert [item.element.text for item in painter.placed if isinstance(item.element, Button)] == reachable
    assert len(np.unique(np.asarray(painter.image)[:100].reshape(-1, 4), axis=0)) == 1


def test_zooming_keeps_the_point_under_the_pointer():
    view = Viewpoint(np.array([5.0, 0, 500]), 300, frame_px=(40, 60, 800, 600)).turned(np.array([70, -30]))
    point_mm = view.target_mm + 30 * view.axes[0] - 20 * view.axes[1]
    pixel = view.project(point_mm[None])[0]
    assert view.zoomed(2, pixel).project(point_mm[None])[0] == pytest.approx(pixel)


def test_a_request_to_move_the_stage_by_hand_waits_and_can_be_cancelled():
    job = Job("Sweep")
    hands = Hands([job])
    with ThreadPoolExecutor(1) as pool:
        for answer in (hands.done.set, job.cancel):
            asked = pool.submit(hands.do, "Move the stage to 10 mm.")
            while not hands.request:
                threading.Event().wait(0.01)
            assert not asked.done()
            answer()
            assert isinstance(asked.exception(60), Cancelled) == (answer == job.cancel)
            assert not hands.request
