import signal

import pytest
from hypothesis import settings

# A suite that is started in the background inherits an ignored Ctrl-C, which several tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The drivers' tests mostly wait, which leaves a core to the type checker. Short ones at the end even out the processes.
FOLDER_ORDER = {"drivers": -1, "inspection": 1, "core": 2, "profiles": 2}


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: FOLDER_ORDER.get(item.path.parent.name, 0))


@pytest.fixture(scope="session", autouse=True)
def _scenes_traced_once():
    from tests.traced_scenes import remember

    with pytest.MonkeyPatch.context() as monkeypatch:
        remember(monkeypatch)
        yield


@pytest.fixture(scope="session")
def virtual_sweep(tmp_path_factory):
    """A folder with seven stops of the default small bench. Copy it before changing it."""
    from tests.reconstruction.bench import Bench

    return Bench().sweep(tmp_path_factory.mktemp("sweep"))


@pytest.fixture(scope="session")
def virtual_calibration(virtual_sweep):
    from nelu3d.calibration.fit import fit_sweep

    return fit_sweep(virtual_sweep, device="cpu")


@pytest.fixture(scope="session")
def thorough_calibration(tmp_path_factory):
    from nelu3d.calibration.fit import fit_sweep
    from tests.reconstruction.bench import Bench, thorough

    return fit_sweep(Bench(thorough).sweep(tmp_path_factory.mktemp("thorough")), device="cpu")
