"""Waiting for the board to come to rest, and photographing it until a take shows it still and well exposed."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from nelu3d.calibration.target.detection import Corners, as_grey
from nelu3d.calibration.target.diagnosis import explain_unlike_board
from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.live import LiveView
from nelu3d.scanner.acquisition.photographer import TRIES, Photographer
from nelu3d.scanner.acquisition.steadiness import Take

PATIENCE_S = 600

_LOOK_EVERY_S = 0.5
_LOST_S = 10  # without the board, before the picture is searched for one that is described wrongly
_STILL_S = 1.5  # long enough for a hand to let go
_STILL_SHARE = 0.0004  # of the image's width; a board that is held in the hand shakes by more

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class BoardShot:
    take: Take
    view: LiveView  # of its white frame
    problem: Refusal | None


def wait_for_still_board(
    photographer: Photographer,
    is_new: Callable[[Corners], bool],
    progress: Progress,
    patience_s: float,
    on_view: Callable[[LiveView], object],
) -> bool:
    clock, camera = photographer.devices.clock, photographer.devices.camera.info
    board = photographer.profile.printed_board
    began_s = rested_s = seen_s = clock.now()
    suspected = ""
    resting: Corners | None = None  # as it stood at rested_s, so that a slow slip adds up
    while clock.now() - began_s < patience_s:
        view = LiveView.of(photographer.white(progress), camera, board)
        on_view(view)
        corners = view.corners
        if corners is None:  # perhaps it has come much nearer or gone further, and is badly exposed
            photographer.expose(progress)
        else:
            seen_s, suspected = clock.now(), ""
        if clock.now() - seen_s > _LOST_S:
            unlike, seen_s = explain_unlike_board(as_grey(view.frame), board), clock.now()
            if unlike and unlike.text == suspected:  # twice, since a board that is being carried may look like another
                raise unlike
            suspected = unlike.text if unlike else ""
        if not (corners and resting and _shift_px(resting, corners) < _STILL_SHARE * view.frame.shape[1]):
            resting, rested_s = corners, clock.now()
        elif clock.now() - rested_s >= _STILL_S and is_new(corners):
            return True
        clock.sleep(_LOOK_EVERY_S, progress)
    return False


def photograph_board(photographer: Photographer, progress: Progress) -> BoardShot:
    """Each pose gets the exposure that suits the board there. Whatever moves beside the board does not matter."""
    for attempt in range(TRIES):
        take = photographer.take(progress)
        view = LiveView.of(take.capture.white, take.camera, photographer.profile.printed_board)
        on_board = view.on_board
        shot = BoardShot(take, view, view.board_problem() or take.problem(within=on_board))
        if attempt == TRIES - 1 or not take.camera.live:
            break
        if not photographer.is_well_exposed(view.brightness):
            photographer.expose(progress, on_board).require_usable()
        elif not (shot.problem and view.corners):
            break
        elif attempt:
            photographer.allow_for_lag(progress)
        log.info("Taking the pose again: %s", shot.problem.cause if shot.problem else "at another exposure")
    return shot


def _shift_px(before: Corners, after: Corners) -> float:
    """Match by the nearest corner, since a chessboard's corners have no lasting names."""
    return float(np.median(scipy.spatial.KDTree(before.pixels).query(after.pixels)[0]))
