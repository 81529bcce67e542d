"""Work that is shared among the cores gives what one core would."""

import threading

import pytest

from nelu3d.threads import parallel_map


def test_nested_work_comes_back_in_order():
    rows = parallel_map(lambda row: parallel_map(lambda column: 7 * row + column, range(7)), range(9))
    assert [value for row in rows for value in row] == list(range(63))


def test_the_first_item_s_error_is_raised_even_if_a_later_one_fails_sooner():
    later_failed = threading.Event()

    def fail(item):
        if item == 0:
            later_failed.wait(1)  # in vain, on one core
        later_failed.set()
        raise ValueError(f"item {item}")

    for _ in range(5):
        later_failed.clear()
        with pytest.raises(ValueError, match="item 0"):
            parallel_map(fail, range(4))
