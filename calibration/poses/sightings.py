"""The board's corners at every stop of a sweep. Only the corners are kept, so any number of stops fits in memory."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from nelu3d.calibration.target.detection import Corners, find_board
from nelu3d.calibration.target.diagnosis import explain_stop, require_described_board
from nelu3d.core.board import Board
from nelu3d.core.board_print import charuco_layout
from nelu3d.core.capture import has_white, is_capture, read_white
from nelu3d.core.errors import Refusal
from nelu3d.core.images import read_image
from nelu3d.core.limits import require_memory
from nelu3d.core.progress import Progress
from nelu3d.core.sweep import Stop, Sweep
from nelu3d.threads import CORES

MIN_STOPS = 4
FIRST_LOOK = 7  # stops, spread over the sweep, that show whether the rest is worth reading
_FIT_BYTES_PER_PIXEL = 150  # a little under what has been measured
NOT_FOUND = "the board was not found (blocked, blurred, too dark or out of view)"


@dataclass(frozen=True, eq=False)
class Sightings:
    size: tuple[int, int]  # width, height
    seen: dict[Stop, Corners]
    left_out: dict[str, str]
    board: Board  # with the first id that its markers showed

    def leave_out(self, stop: Stop, reason: str) -> None:
        del self.seen[stop]
        self.left_out[stop.folder.name] = reason

    def require_enough(self) -> None:
        if len(self.seen) < MIN_STOPS:
            reasons = "".join(f"\n{name}: {reason.rstrip('.')}." for name, reason in list(self.left_out.items())[:5])
            raise Refusal(
                f"Only {len(self.seen)} of the sweep's {len(self.seen) + len(self.left_out)} stops can be used, and a "
                f"fit needs at least {MIN_STOPS}.{reasons}",
                "Record more stops, with the board in clear view; twelve is a good number.",
            )


@dataclass(frozen=True, eq=False)
class _Look:
    size: tuple[int, int] | None = None
    corners: Corners | None = None
    fault: str = NOT_FOUND


def sight_stops(sweep: Sweep, progress: Progress) -> Sightings:
    with_white = any(has_white(stop.folder) for stop in sweep.stops)  # or else each stop's is derived

    def look(stop: Stop) -> _Look:
        if with_white and not has_white(stop.folder) and is_capture(stop.folder):
            return _Look(fault=f"{stop.folder} has no white.png, nor a white image in TIFF, BMP or JPEG.")
        try:
            image = read_white(stop.folder)
        except Refusal as fault:
            return _Look(fault=fault.text)
        return _Look((image.shape[1], image.shape[0]), find_board(image, sweep.board, sweep.camera))

    if not sweep.stops:
        raise Refusal(
            f"{sweep.folder} holds no stops.", "Put each stop's photographs in a numbered folder: 000, 001, ..."
        )
    if sweep.board.type == "charuco":
        charuco_layout(sweep.board)  # a board that cannot exist is refused once, not at every stop
    first = [sweep.stops[i] for i in np.unique(np.linspace(0, len(sweep.stops) - 1, FIRST_LOOK).astype(int))]
    order = list(dict.fromkeys([*first, *sweep.stops]))
    looks: dict[Stop, _Look] = {}
    pool = ThreadPoolExecutor(min(CORES, 8))
    try:
        results = pool.map(look, order)
        for stop in progress.track("Tracking the board", order):
            looks[stop] = next(results)
            if stop == first[-1]:
                size = _check_first_look(sweep, looks)
                require_memory(_FIT_BYTES_PER_PIXEL * size[0] * size[1], "Fitting this sweep")
    finally:
        pool.shutdown(cancel_futures=True)

    if first_id := next(
        (look.corners.first_id for look in looks.values() if look.corners and look.corners.first_id), 0
    ):
        # A stop that shows only part of the board cannot tell, and may have taken its markers for other rows'.
        return sight_stops(replace(sweep, board=sweep.board.model_copy(update={"first_id": first_id})), progress)
    sightings = Sightings(size, {}, {}, sweep.board)
    for stop in sweep.stops:
        found = looks[stop]
        if found.size not in (None, size):
            sightings.left_out[stop.folder.name] = "its images are of another size than the other stops'"
        elif found.corners:
            sightings.seen[stop] = found.corners
        else:
            sightings.left_out[stop.folder.name] = found.fault
    unfound = [stop for stop in sweep.stops if sightings.left_out.get(stop.folder.name) == NOT_FOUND]
    if len(sightings.seen) < MIN_STOPS and len(unfound) > len(sightings.seen):
        found_at = f"The board was found at only {len(sightings.seen)} of {len(sweep.stops)} stops."
        raise explain_stop(unfound[len(unfound) // 2].folder, sweep.board).within(before=found_at)
    sightings.require_enough()
    return sightings


def sight_views(sweep: Sweep, size: tuple[int, int], progress: Progress) -> list[Corners]:
    views = []
    for path in progress.track("Reading the tilted views", sweep.views):
        image = read_image(path)
        if image.shape[1::-1] != size:
            raise Refusal(
                f"{path} is of another size than the sweep's images.", "Take the views with the same settings."
            )
        views.append(find_board(image, sweep.board, sweep.camera))
    return [view for view in views if view]


def _check_first_look(sweep: Sweep, looks: dict[Stop, _Look]) -> tuple[int, int]:
    """Return the images' size, once it is clear that the camera file and the board are the right ones."""
    sizes = Counter(look.size for look in looks.values() if look.size)
    if not sizes:
        raise Refusal(next(iter(looks.values())).fault)
    size, camera = sizes.most_common(1)[0][0], sweep.camera
    if camera and size != (camera.width, camera.height):
        raise Refusal(
            f"The camera file is for an image size of {camera.width} x {camera.height} pixels, but the sweep's is "
            f"{size[0]} x {size[1]}.",
            "Use intrinsics that were measured with the same region and binning.",
        )
    if not any(look.corners for look in looks.values()):
        readable = [stop for stop, look in looks.items() if look.size]
        raise explain_stop(readable[len(readable) // 2].folder, sweep.board)
    clear = next(stop for stop, look in looks.items() if look.corners)
    require_described_board(read_white(clear.folder), sweep.board)
    return size


def find_spoilt_stops(sightings: Sightings) -> dict[Stop, str]:
    """Focus and the visible corners change slowly along a stage, so a stop is judged by its neighbours."""
    faults, seen = {}, list(sightings.seen.values())
    for index, (stop, corners) in enumerate(sightings.seen.items()):
        others = seen[max(index - 2, 0) : index] + seen[index + 1 : index + 3]
        if corners.blur_px > 1.6 * np.median([other.blur_px for other in others]):
            faults[stop] = "it is blurred: the board was probably still moving"
        elif 0 < index < len(seen) - 1:
            expected = np.intersect1d(seen[index - 1].ids, seen[index + 1].ids)
            if np.isin(expected, corners.ids).sum() < 2 / 3 * len(expected):
                faults[stop] = "part of the board is blocked"
    return faults
