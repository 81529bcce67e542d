"""Why a photograph does not show the board that was described, in terms of what the user can change."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from nelu3d.calibration.target.detection import as_grey, as_negative, find_board
from nelu3d.calibration.target.grids import DIAGONAL, measure_grid, place_grid, point_total
from nelu3d.calibration.target.mapping import fit_board_to_image
from nelu3d.calibration.target.markers import find_markers, match_layout
from nelu3d.core.board import Board
from nelu3d.core.board_print import DICTIONARIES, charuco_layout, printed_squares
from nelu3d.core.capture import Capture, read_white
from nelu3d.core.errors import Refusal
from nelu3d.core.frame_faults import FrameFault, require_demosaicked
from nelu3d.core.images import bin_pixels, infer_clip_level

MIN_MARKERS = 4
MAX_COLUMNS = 60  # that are tried when the given counts are far off
MIN_GRID_POINTS = 12
_NAMES = {"charuco": "a ChArUco board", "chessboard": "a chessboard", "circles": "a grid of circles"}

Settings = dict[str, object]


def explain_stop(folder: Path, board: Board) -> Refusal:
    """Explain why the board is not found in a stop's white image. Its other frames may tell."""
    with suppress(Refusal):  # a missing or damaged pattern is not why
        try:
            Capture.read(folder)
        except FrameFault as fault:
            return fault
    return explain_missing_board(read_white(folder), board)


def explain_missing_board(image: np.ndarray, board: Board) -> Refusal:
    """Explain why `find_board` found nothing in this image. This can take twenty times as long."""
    try:
        require_demosaicked(image, (), "The photograph")
    except Refusal as fault:
        return fault
    grey = as_grey(image)
    if _is_blank(grey) and not _is_overexposed(image):
        return Refusal(
            "The board was not found, and the picture is dark or blank.",
            "Take off the lens cap, light the board with the projector's white image, or lengthen the exposure.",
        )
    if other := explain_unlike_board(grey, board):
        return other
    if _is_overexposed(image):
        return Refusal("The board was not found, and the picture is overexposed.", "Shorten the exposure.")
    need = "four of its markers are" if board.type == "charuco" else "a fifth of it is"
    return Refusal("The board was not found.", f"Check that at least {need} in view, lit and sharp.")


def explain_unlike_board(grey: np.ndarray, board: Board) -> Refusal | None:
    """Say how a board that is plainly in view differs from its description, if one is."""
    if board.type == "charuco" and find_board(grey[:, ::-1], board):
        return _mirrored()
    if board.type == "charuco" and find_board(as_negative(grey), board):
        return Refusal(
            "The board appears as a negative: its markers are white on black.",
            "If it is printed all over, set border to 0. Otherwise turn off the camera's inversion, or print it black "
            "on white.",
        )
    return _explain_other_board(grey, board)


def require_described_board(image: np.ndarray, board: Board) -> None:
    """Refuse a board that was found, but has ink where it should be white."""
    if board.type != "charuco" or not board.border:
        return
    matched = match_layout(*find_markers(as_grey(image), charuco_layout(board).getDictionary()), board)
    columns, rows = matched[0][::4].astype(int).T if matched else np.zeros((2, 0), int)
    if not printed_squares(board)[rows, columns].all():
        raise Refusal(
            "The board has markers where its description puts the white middle.",
            "Check its rows and columns. Set border to the number of printed rings of squares, or to 0 if it is "
            "printed all over.",
        )


def _mirrored() -> Refusal:
    return Refusal(
        "The picture is mirrored, so the board's markers read backwards.",
        "Turn off the camera's mirror or flip setting, or flip every frame back. If other things in the picture look "
        "right, the board was printed mirrored or is seen from behind.",
    )


def _explain_other_board(grey: np.ndarray, board: Board) -> Refusal | None:
    marked = _infer_charuco(grey, board)
    if marked is None and board.type == "charuco" and _infer_charuco(grey[:, ::-1], board) is not None:
        return _mirrored()
    kinds = sorted(["chessboard", "circles"], key=lambda kind: kind != board.type)
    settings = marked or next(filter(None, (_infer_grid(grey, kind, board) for kind in kinds)), {})
    changes = {key: value for key, value in settings.items() if value != getattr(board, key)}
    if not changes:
        return None
    listed = ", ".join(f"{key} to {json.dumps(value)}" for key, value in changes.items())
    remedy = f"In the board's description, set {listed}."
    given, seen = (board.columns, board.rows), (settings["columns"], settings["rows"])
    if "type" in changes:
        cause = f"The photograph shows {_NAMES[str(settings['type'])]}, but the board is given as {_NAMES[board.type]}."
        if board.type == "charuco":
            remedy += " If it does have markers, they are too small or too blurred to read: move it nearer, or focus."
    elif board.type != "circles" and seen in [(given[0] + 1, given[1] + 1), (given[1] + 1, given[0] + 1)]:
        cause = f"The board has {seen[0]} x {seen[1]} squares; {given[0]} x {given[1]} counts its inner corners."
    elif seen == given[::-1] != given and "asymmetric" not in changes:
        cause = "The board's rows and columns are swapped."
    elif "first_id" in changes:
        cause = f"The board's markers are numbered from {changes['first_id']}."
    elif board.type == "charuco":
        cause = "The markers in the photograph are not those of the board that was described."
    else:
        cause = f"The photograph shows {_NAMES[board.type]} of {seen[0]} x {seen[1]}, unlike the one described."
    return Refusal(cause, remedy)


def _infer_charuco(grey: np.ndarray, board: Board) -> Settings | None:
    """Find the layout that explains the most markers. Among equals, take the one most like the given board."""
    best, max_markers = None, 0
    for name in _dictionaries_to_try(board):
        ids, quads = find_markers(grey, cv2.aruco.getPredefinedDictionary(DICTIONARIES[name]))
        if len(ids) < max(MIN_MARKERS, max_markers + 1):
            continue
        for (columns, rows, first), legacy in product(_layouts_to_try(board, ids), [board.legacy, not board.legacy]):
            if not (fitting := _smallest_holding(name, first + columns * rows // 2, board)):
                continue
            settings = {"type": "charuco", "dictionary": fitting, "columns": columns, "rows": rows, "legacy": legacy}
            settings |= {"first_id": first} if first != (board.first_id or 0) else {}
            marker_mm = board.marker_mm or 0.7 * board.square_mm
            matched = match_layout(ids, quads, board.model_copy(update=settings | {"marker_mm": marker_mm}))
            if matched and len(matched[0]) > 4 * max_markers and fit_board_to_image(*matched, None):
                best, max_markers = settings, len(matched[0]) // 4
            if max_markers == len(ids):
                break
    return best


def _family(dictionary: str) -> str:
    """The smaller dictionaries of a family are the start of its largest."""
    return dictionary[:9] if dictionary[6:7] == "X" else dictionary


def _size(dictionary: str) -> int:
    return len(cv2.aruco.getPredefinedDictionary(DICTIONARIES[dictionary]).bytesList)


def _dictionaries_to_try(board: Board) -> list[str]:
    largest = {_family(name): name for name in sorted(DICTIONARIES, key=_size)}
    return sorted(largest.values(), key=lambda name: _family(name) != _family(board.dictionary))


def _smallest_holding(dictionary: str, markers: int, board: Board) -> str | None:
    names = [name for name in DICTIONARIES if _family(name) == _family(dictionary) and _size(name) >= markers]
    return min(names, key=lambda name: (name != board.dictionary, _size(name)), default=None)


def _layouts_to_try(board: Board, ids: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Yield columns, rows and the first id. The given shape with another first id comes before any other shape."""
    given, count = board.first_id or 0, board.columns * board.rows // 2
    middle = int(np.median(ids))  # which misreadings do not move
    firsts = [given, *range(middle, max(middle - count, -1), -1)]
    yield from ((board.columns, board.rows, first) for first in firsts)
    yield from ((*shape, given) for shape in _shapes_to_try(board, ids - given))


def _shapes_to_try(board: Board, ids: np.ndarray) -> Iterator[tuple[int, int]]:
    def rows_seen(columns: int) -> int:
        return -(-2 * (int(np.sort(ids)[-2]) + 1) // columns)  # the very highest id may be a misreading

    given = board.columns, board.rows
    slips = [given[::-1], (given[0] + 1, given[1] + 1), (given[1] + 1, given[0] + 1)]
    yield from ((columns, rows) for columns, rows in slips if rows <= rows_seen(columns) + 2)
    for columns in range(3, MAX_COLUMNS + 1):
        if 3 <= rows_seen(columns) <= MAX_COLUMNS:
            yield columns, rows_seen(columns)


def _infer_grid(grey: np.ndarray, kind: str, board: Board) -> Settings | None:
    """Describe the grid in view, unless that could be a part of the given board."""
    grid = measure_grid(grey, kind, 2 * point_total(board))
    if not grid or len(grid.lattice) < MIN_GRID_POINTS or (kind == board.type and place_grid(grid.lattice, board)):
        return None
    straight, diagonal = (np.ptp(grid.lattice.cells @ axes, axis=0) + 1 for axes in (np.eye(2, dtype=int), DIAGONAL))
    staggered = bool(kind == "circles" and diagonal.prod() / 2 < straight.prod())
    if staggered:  # every row holds as many circles, so the count across is even
        across, rows = sorted(diagonal.tolist(), key=lambda count: (count % 2, count == board.rows))
        columns = -(-across // 2)
    else:
        columns, rows = sorted((straight + (kind == "chessboard")).tolist(), reverse=board.columns >= board.rows)
    alike = kind == board.type and staggered == board.asymmetric
    if alike and columns <= board.columns and rows <= board.rows:
        return None
    return {"type": kind, "columns": columns, "rows": rows} | ({"asymmetric": staggered} if kind == "circles" else {})


def _is_blank(grey: np.ndarray) -> bool:
    """A picture is blank if nothing stands out from the noise."""
    if min(grey.shape) < 8:
        return True
    low, high = np.percentile(bin_pixels(grey, 8), [0.5, 99.5])
    return bool(high - low <= 2 * np.median(np.abs(np.diff(grey[::8]))))


def _is_overexposed(image: np.ndarray) -> bool:
    return image.dtype.kind == "u" and float(np.mean(image >= 0.98 * infer_clip_level([image]))) > 0.15
