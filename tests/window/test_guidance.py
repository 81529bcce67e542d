import cv2
import pytest

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.scanner.operators import OperatorAction
from nelu3d.scanner.scanner import Scanner
from nelu3d.scanner.setup.typed_numbers import parse_mm
from nelu3d.ui.presenters.viewfinder import Viewfinder
from tests.window.walks import small_rig


@pytest.fixture
def scanner(tmp_path):
    with Scanner.open("virtual-dlp", small_rig(tmp_path)) as scanner:
        scanner.simulate(OperatorAction.MOUNT_BOARD)
        yield scanner


def test_a_board_that_is_moving_blurred_or_gone_turns_no_check_green(scanner, monkeypatch):
    viewfinder = Viewfinder(scanner)

    def look():
        return viewfinder.look(Progress(), find_board=True)

    first, second = look(), look()
    assert (first.board_is_still, second.board_is_still, second.focus.ok) == (False, True, True)
    grab = scanner.bench.camera.grab
    with monkeypatch.context() as patch:
        patch.setattr(scanner.bench.camera, "grab", lambda progress: cv2.GaussianBlur(grab(progress), (0, 0), 1))
        assert not look().focus.ok
    scanner.simulate(OperatorAction.HOLD_BOARD)
    assert not look().board_is_still
    scanner.simulate(OperatorAction.CLEAR_BENCH)
    assert not look().board.ok


def test_light_that_clips_at_the_shortest_exposure_is_named(scanner):
    scanner.bench.adjust(brightness=4)
    exposure = Viewfinder(scanner).look(Progress(), find_board=True).exposure
    assert not exposure.ok
    assert "iris" in exposure.advice


def test_a_length_is_read_as_people_type_it():
    assert {parse_mm(text, "width") for text in ("239.5", " 239,5 ", "239.5MM", "239,5 mm")} == {239.5}
    assert parse_mm("2 in", "width") == 50.8
    for text in ("", "nan", "9 ft", "1,239.5"):
        with pytest.raises(Refusal, match="the width"):
            parse_mm(text, "width")
