import pytest

from tests.window import desk


@pytest.fixture(scope="module")
def display():
    with desk.display() as name:
        yield name
