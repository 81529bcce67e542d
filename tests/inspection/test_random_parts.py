"""Two hundred random machined parts, thin ones among them, each with one fault of up to twice its tolerance."""

import pytest

from tests.inspection.machined import random_case


@pytest.mark.parametrize("first", [0, pytest.param(100, marks=pytest.mark.long)])
def test_no_verdict_is_wrong_and_clear_cases_are_decided(first):
    cases = {seed: random_case(seed) for seed in range(first, first + 100)}
    wrong = [seed for seed, (verdict, times) in cases.items() if verdict == ("pass" if times > 1 else "fail")]
    clear = [verdict in ("pass", "fail") for verdict, times in cases.values() if abs(times - 1) >= 0.5]
    assert wrong == []
    assert len(clear) > 40
    assert sum(clear) >= 0.95 * len(clear)
